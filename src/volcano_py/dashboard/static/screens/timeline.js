import { get } from "../api.js";
import { h } from "../dom.js";
import { amount, clock, count } from "../format.js";
import { card, empty, filter, heading, jobLink, note, tabs } from "../parts.js";
import { status } from "../state.js";

export const title = "Timeline";

const HOUR = 3600;
// For each choice: how far the axis reaches into the future, and the hours between its marks.
const RANGES = new Map([["6h", [6, 2]], ["", [24, 6]], ["7d", [168, 48]]]);
const LANES = [
  ["maintenance", "Maintenance", "cordoned"],
  ["reserved", "Reserved", "reserved"],
  ["expected", "Expected, if nothing else takes the room", "expected"],
  ["running", "Running", "used"],
];

export const load = ({ query }) => get("timeline", query);

export function view({ lanes, unknown, queues }, { query }) {
  const range = RANGES.has(query.range) ? query.range : "";
  const axis = new Axis(...RANGES.get(range));
  const filled = LANES.filter(([key]) => lanes[key].spans.length);
  const ranges = tabs("range", "Range", [["6h", "6 hours"], ["", "1 day"], ["7d", "1 week"]], range);
  return [
    heading(title, "Ends and starts follow from the jobs' estimates", filter("queue", "Any queue", queues, query), ranges),
    card(
      null,
      filled.length
        ? h("div.timeline", axis.marks(), filled.map(([key, label, look]) => lane(label, look, lanes[key], axis)))
        : empty("Nothing runs or is expected", "Work appears here once it starts, or its start can be foreseen."),
    ),
    !status.forecast && note("Working out when the waiting jobs will start…"),
    status.forecast && unknown.jobs > 0 && note(`No start is foreseen for ${count(unknown.jobs, "waiting job")} (${amount(unknown.amount)}).`),
  ];
}

class Axis {
  constructor(hoursAhead, hoursApart) {
    this.start = status.now - (hoursAhead * HOUR) / 4;
    this.end = status.now + hoursAhead * HOUR;
    this.step = hoursApart * HOUR;
  }

  /** As a percentage of the axis, within its ends. */
  place(time) {
    return Math.min(100, Math.max(0, (100 * (time - this.start)) / (this.end - this.start)));
  }

  marks() {
    const midnight = new Date(this.start * 1000).setHours(0, 0, 0, 0) / 1000;
    const wording = this.step > 24 * HOUR ? { month: "short", day: "numeric" } : { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
    const mark = (time, text) => h("span.mark", { style: { left: `${this.place(time)}%` } }, text);
    const marks = [mark(status.now, h("b", "Now"))];
    for (let time = midnight; time < this.end; time += this.step) {
      const place = this.place(time);
      const hasRoom = place > 5 && place < 95 && Math.abs(place - this.place(status.now)) > 11;
      if (hasRoom) marks.push(mark(time, new Date(time * 1000).toLocaleString("en", wording)));
    }
    return h("div.span.axis", { "aria-hidden": "true" }, h("span"), h("div.track", marks));
  }
}

function lane(label, look, { spans, more }, axis) {
  const row = (span) => {
    const [from, to] = [span.start ?? status.now, span.end ?? Infinity];
    const left = Math.min(axis.place(from), 99);
    const times = span.start ? `${clock(span.start)} to ${span.end ? clock(span.end) : "no known end"}` : "no known start";
    const name = span.id ? jobLink(span, span.name) : (span.name ?? h("i", "Another tenant's work"));
    const style = { left: `${left}%`, width: `${Math.max(axis.place(Math.max(to, status.now)) - left, 0.5)}%` };
    return h(
      "div.span",
      h("div", h("p.clipped", name), h("p.quiet.clipped", { title: times }, `${amount(span.amount)} · ${times}`)),
      h("div.track", h("span.fill", { class: span.end ? look : `${look} open`, style, title: times }), h("span.now")),
    );
  };
  return h("section", h("h2", label), spans.map(row), more.jobs > 0 && note(`And ${more.jobs} smaller ones, with ${amount(more.amount)}.`));
}
