import { evictions, placements, reasons } from "../answer.js";
import { escaped, get } from "../api.js";
import { legend } from "../bars.js";
import { actionButtons } from "../confirm.js";
import { h } from "../dom.js";
import { age, amount, clock, duration, number, seconds, sentence, until } from "../format.js";
import { map } from "../map.js";
import { badge, card, empty, facts, failure, heading, loading, note, table } from "../parts.js";
import { address } from "../route.js";
import { redraw, status } from "../state.js";

const PALETTE = [
  { key: "job", label: "This job", class: "used", letter: "•" },
  { key: "(others)", label: "Other work", class: "others" },
  { key: "idle", label: "Idle", class: "idle" },
];
const HEADLINES = {
  Waits: "Why it waits",
  Starts: "It can start now",
  StartsAfterEvictions: "It can start once evicted pods have gone",
};

// An explanation takes a run of the scheduler, so the rest of the page does not wait for it.
let explanation = {};

export async function load({ subject }) {
  const job = await get(`jobs/${escaped(subject)}`);
  if (explanation.id !== job.id) explanation = { id: job.id };
  explain(explanation);
  return job;
}

async function explain(asked) {
  asked.outdated = true;
  if (asked.running) return;
  asked.running = true;
  while (asked.outdated && asked === explanation) {
    asked.outdated = false;
    try {
      [asked.answer, asked.error] = [await get(`jobs/${escaped(asked.id)}/explanation`), null];
    } catch (error) {
      asked.error = error;
    }
    redraw();
  }
  asked.running = false;
}

export function view(job) {
  const target = { path: `jobs/${escaped(job.id)}`, name: job.target, uid: job.uid, actions: job.actions };
  const leave = (action) => action === "delete" && location.assign(address("jobs"));
  return [
    heading([job.name, badge(job.state)], `${job.kind} in ${job.namespace}`, actionButtons(target, leave)),
    h("div.columns", h("div.stack.tall", why(job), place(job)), card("Details", details(job))),
    card("Pods", pods(job)),
    card("History", history(job)),
  ];
}

function why(job) {
  const { answer, error } = explanation;
  if (answer && (answer.reason || HEADLINES[answer.verdict])) {
    const coming = answer.verdict.startsWith("Starts") && [placements(answer), evictions(answer.evictions)];
    return card(HEADLINES[answer.verdict] ?? "Status", reasons(answer), coming);
  }
  if (answer || (job.state !== "Waiting" && !job.reason)) return null;
  const recorded = job.reason && h("p.reason", sentence(job.reason));
  return card("Status", recorded, error ? failure("No explanation", sentence(error.message)) : loading("Asking the scheduler…"));
}

function place({ map: area, mayOpenMap }) {
  return area && card("Where it runs", map(area, PALETTE, (query) => mayOpenMap && address("cluster", query)), legend(PALETTE));
}

const details = (job) =>
  facts([
    ["Queue", h("a", { href: address(`queues/${job.queue}`) }, job.queue)],
    ["Pods", job.size > 0 && `${job.placed} of ${job.size} placed; at least ${job.minimum} together`],
    ["Uses", job.uses > 0 && amount(job.uses)],
    ["Wants", job.wants > 0 && amount(job.wants)],
    ["Priority", number(job.priority)],
    ["Created", `${clock(job.created)} (${age(job.created)} ago)`],
    ["Started", job.started && `${clock(job.started)} (${age(job.started)} ago)`],
    ["Estimated end", job.ends && `${clock(job.ends)} (${until(job.ends)})`],
  ]);

function pods({ pods: shown, podCount }) {
  if (!podCount) return empty("No pods", "A job has none before its queue admits it, or while it is suspended.");
  const columns = [
    { title: "Name", cell: (pod) => [pod.name, pod.trouble && h("p.alarm", pod.trouble)] },
    { title: "State", cell: (pod) => badge(pod.state), class: "tight" },
    { title: "Node", cell: (pod) => pod.node || "–" },
    { title: status.unit, cell: (pod) => number(pod.amount), class: "number optional" },
    { title: "Age", cell: (pod) => age(pod.created), class: "number optional" },
  ];
  return [table(columns, shown), podCount > shown.length && note(`And ${number(podCount - shown.length)} more.`)];
}

function history({ history: attempts }) {
  if (!attempts.length) return empty("No attempts yet", "Each start and end is listed here, with its cause.");
  const between = (from, to) => (from ? duration((to ? seconds(to) : status.now) - seconds(from)) : "–");
  const nodes = ({ nodes: names, nodeCount }) => (nodeCount > 3 ? `${names[0]} and ${nodeCount - 1} more` : names.join(", "));
  const columns = [
    { title: "Started", cell: (attempt) => clock(seconds(attempt.startedAt)), class: "tight" },
    { title: "Waited", cell: (attempt) => between(attempt.waitingSince, attempt.startedAt), class: "number optional" },
    { title: "Ran", cell: (attempt) => between(attempt.startedAt, attempt.endedAt), class: "number" },
    { title: "Nodes", cell: nodes, class: "optional" },
    { title: "Outcome", cell: (attempt) => [attempt.endedAt ? attempt.reason : "Running", h("p.quiet", attempt.message)] },
  ];
  return table(columns, attempts);
}
