// The pieces that several screens are built from.

import { h } from "./dom.js";
import { seconds, until } from "./format.js";
import { address, change, changed } from "./route.js";

// Each has a sign of its own, so that colour is never the only signal.
const STATES = {
  Running: ["good", "●"],
  Open: ["good", "●"],
  Waiting: ["wait", "◔"],
  Pending: ["wait", "◔"],
  Starting: ["wait", "◑"],
  Closing: ["wait", "◑"],
  Stalled: ["bad", "▲"],
  Missing: ["bad", "▲"],
  Failed: ["bad", "×"],
  Completed: ["calm", "✓"],
  Succeeded: ["calm", "✓"],
};

export function badge(state) {
  const [tone, sign] = STATES[state] ?? ["calm", "■"];
  return h("span.badge", { class: tone }, h("span", { "aria-hidden": "true" }, sign), state);
}

export function heading(title, summary, ...actions) {
  return h(
    "header.heading",
    h("div", h("h1", { tabindex: -1 }, title), summary && h("p.quiet", summary)),
    h("div.row", actions),
  );
}

export const card = (title, ...content) => h("section.card", title && h("h2", title), content);

export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p.quiet", advice));

export const failure = (title, message) =>
  h("div.empty.failure", { role: "alert" }, h("strong", title), h("p", message));

export const loading = (text) => h("div.empty.loading", { role: "status" }, h("span.spinner"), text);

export const note = (...text) => h("p.note", text);

export const jobLink = (job, text = job.name) => h("a", { href: address(`jobs/${job.id}`) }, text);

/** Pairs of a label and a value. Those with no value are left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return h("dl.facts", given.map(([label, value]) => [h("dt", label), h("dd", value)]));
}

/** Each column has a `title`, a `cell(item)`, and perhaps a `class` and a `sort` key. */
export function table(columns, items, sortedBy) {
  const head = (column) => {
    const order = { [column.sort]: "ascending", [`-${column.sort}`]: "descending" }[sortedBy];
    const sort = order === "ascending" ? `-${column.sort}` : column.sort;
    const title = column.sort ? h("a", { href: changed({ sort, page: "" }) }, column.title) : column.title;
    return h("th", { scope: "col", class: column.class, "aria-sort": column.sort && order }, title);
  };
  const row = (item) => h("tr", columns.map((column) => h("td", { class: column.class }, column.cell(item))));
  return h("div.scroll", h("table", h("thead", h("tr", columns.map(head))), h("tbody", items.map(row))));
}

/** A filter that lives in the address. */
export function filter(name, label, choices, query) {
  const value = query[name] ?? "";
  const offered = value && !choices.includes(value) ? [value, ...choices] : choices;
  const onchange = (event) => change({ [name]: event.target.value, page: "" });
  return h(
    "select",
    { name, "aria-label": label, value, onchange },
    h("option", { value: "" }, label),
    offered.map((choice) => h("option", { value: choice }, choice)),
  );
}

/** A choice of a few that lives in the address. `choices` are pairs of a value and its label. */
export function tabs(name, label, choices, current) {
  const tab = ([value, text]) =>
    h("a", { href: changed({ [name]: value }), "aria-current": value === current && "true" }, text);
  return h("div.tabs", { role: "group", "aria-label": label }, choices.map(tab));
}

export function expectedStart({ expectedStart: start, reserved }) {
  if (!start) return reserved ? "room is reserved" : null;
  const wait = until(seconds(start));
  return `${wait === "overdue" ? wait : `starts ${wait}`}${reserved ? ", reserved" : ""}`;
}
