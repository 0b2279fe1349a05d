// One answer of `explain`, with the fields that the command prints.

import { h } from "./dom.js";
import { clock, count, seconds, sentence, until } from "./format.js";
import { facts, note, table } from "./parts.js";

const ROWS_SHOWN = 20;

export function reasons(answer) {
  const needs = Object.entries(answer.needs ?? {}).map(([name, size]) =>
    name === "pods" ? count(Number(size), "pod") : `${size} ${name}`,
  );
  const unnamed = answer.position - 1 - (answer.ahead?.length ?? 0);
  return [
    answer.warnings.map((warning) => h("p.alarm", warning)),
    answer.reason && h("p.reason", sentence(answer.reason)),
    facts([
      ["Unblocked by", answer.remedy],
      ["Expected start", answer.verdict === "Waits" && start(answer)],
      ["Run time", answer.learnedRunTime && `${answer.learnedRunTime} (learned)`],
      ["Needs", needs.join(", ")],
      ["Queue", answer.queue && answer.queue + (answer.position ? `, place ${answer.position} of ${answer.waiting}` : "")],
      ["Behind", answer.ahead?.length > 0 && answer.ahead.join(", ") + (unnamed ? ` and ${unnamed} more` : "")],
      ["On record", answer.recordedReason],
    ]),
  ];
}

function start({ expectedStart, expectedStartLearned, reserved }) {
  if (!expectedStart) return reserved ? "Unknown; room is reserved" : "Unknown";
  const time = seconds(expectedStart);
  const terms = reserved ? "room is reserved" : "if nothing else takes the room";
  return `${clock(time)} (${until(time)}; ${terms}${expectedStartLearned ? "; by learned run times" : ""})`;
}

export function placements(answer) {
  const byNode = Map.groupBy(Object.entries(answer.placements), ([, node]) => node);
  return firstRows("Placement", [...byNode], [
    { title: "Node", cell: ([node]) => node, class: "tight" },
    { title: "Pods", cell: ([, pods]) => pods.map(([pod]) => pod).join(", ") },
  ]);
}

export function evictions(victims) {
  return firstRows("Evictions", victims, [
    { title: "Pod", cell: (victim) => victim.pod },
    { title: "Node", cell: (victim) => victim.node, class: "tight" },
    { title: "Reason", cell: (victim) => victim.reason, class: "optional" },
  ]);
}

function firstRows(title, rows, columns) {
  return (
    rows.length > 0 && [
      h("h3", title),
      table(columns, rows.slice(0, ROWS_SHOWN)),
      rows.length > ROWS_SHOWN && note(`And ${rows.length - ROWS_SHOWN} more.`),
    ]
  );
}
