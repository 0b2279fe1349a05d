import { get } from "../api.js";
import { h } from "../dom.js";
import { age, amount, count, number } from "../format.js";
import { badge, card, empty, expectedStart, filter, heading, jobLink, note, table } from "../parts.js";
import { address, change, changed } from "../route.js";
import { status } from "../state.js";

export const title = "Jobs";

export const load = ({ query }) => get("jobs", query);

export function view(data, { query }) {
  const oninput = (event) => change({ search: event.target.value, page: "" }, { replace: true });
  const { choices, others } = data;
  return [
    heading(title, data.found === data.all ? count(data.all, "job") : `${number(data.found)} of ${count(data.all, "job")}`),
    h(
      "div.row.filters",
      { role: "search" },
      h("input", { type: "search", "aria-label": "Search jobs", placeholder: "Search by name, namespace or queue", value: query.search ?? "", oninput }),
      filter("state", "Any state", choices.state, query),
      filter("queue", "Any queue", choices.queue, query),
      filter("namespace", "Any namespace", choices.namespace, query),
      filter("kind", "Any kind", choices.kind, query),
    ),
    card(null, data.found ? [table(columns(), data.items, query.sort ?? "state"), pager(data)] : nothing(data)),
    others.jobs > 0 && note(`Other tenants have ${count(others.jobs, "job")}, which use ${amount(others.uses)}.`),
  ];
}

const columns = () => [
  { title: "Name", sort: "name", cell: (job) => [jobLink(job), h("p.quiet", `${job.namespace} · ${job.kind}`)] },
  { title: "State", sort: "state", cell: (job) => badge(job.state), class: "tight" },
  { title: "Why it waits", cell: why, class: "optional why" },
  { title: "Queue", sort: "queue", cell: (job) => job.queue, class: "optional" },
  { title: "Pods", sort: "pods", cell: (job) => (job.size ? `${job.placed}/${job.size}` : "–"), class: "number optional" },
  { title: status.unit, sort: "gpus", cell: (job) => number(job.uses + job.wants), class: "number" },
  { title: "Priority", sort: "priority", cell: (job) => number(job.priority), class: "number optional" },
  { title: "Age", sort: "age", cell: (job) => age(job.created), class: "number" },
];

const why = (job) => [h("p.brief", { title: job.reason }, job.reason), h("p.quiet", expectedStart(job))];

function pager({ page, pages }) {
  const step = (to, text) => h("a.button", { href: to >= 1 && to <= pages && changed({ page: to }) }, text);
  return pages > 1 && h("div.row.end.pager", h("span.quiet", `Page ${page} of ${pages}`), step(page - 1, "Previous"), step(page + 1, "Next"));
}

function nothing({ all }) {
  if (all) return empty("No job matches", h("a", { href: address("jobs") }, "Clear the filters"));
  return empty("No jobs yet", "Submit one with ", h("code", "volcano-py job submit"), ", or ", h("a", { href: address("what-if") }, "try one out"), ".");
}
