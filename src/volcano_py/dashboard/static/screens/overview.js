import { get } from "../api.js";
import { STATES, bar, legend, swatch } from "../bars.js";
import { h } from "../dom.js";
import { age, amount, count, number, sum } from "../format.js";
import { card, empty, expectedStart, heading, jobLink, note, table } from "../parts.js";
import { address } from "../route.js";
import { status } from "../state.js";

export const title = "Overview";

export const load = () => get("overview");

export function view(data) {
  const total = sum(Object.values(data.total));
  const jobs = `${count(data.states.Running ?? 0, "job")} running, ${number(data.states.Waiting ?? 0)} waiting`;
  return [
    heading(title, `${amount(total)} on ${count(data.nodes, "node")} · ${jobs}`),
    h("div.figures", STATES.filter(({ key }) => key !== "cordoned" || data.total.cordoned).map((look) => figure(look, data.total[look.key] ?? 0, total))),
    card(`${status.unit} by model`, total ? models(data) : empty("No nodes yet", "They appear here as they join the cluster.")),
    h("div.columns", card("Waiting longest", waits(data)), card("Needs an admin", problems(data))),
  ];
}

function figure(look, value, total) {
  const share = `${total ? Math.round((100 * value) / total) : 0}% of ${status.unit}`;
  const isKnown = status.forecast || look.key !== "reserved";
  return h("div.card.figure", h("span.label", swatch(look), look.label), h("b", isKnown ? number(value) : "…"), h("span.quiet", isKnown ? share : "Working it out"));
}

function models(data) {
  const all = (model) => sum(Object.values(model.parts));
  const columns = [
    { title: "Model", cell: (model) => model.name || (data.models.length > 1 ? "No model label" : "All"), class: "tight" },
    { title: "Use", cell: (model) => bar(model.parts, STATES), class: "stretch" },
    { title: "In use", cell: (model) => number(model.parts.used ?? 0), class: "number optional" },
    { title: "Idle", cell: (model) => number(model.parts.idle ?? 0), class: "number" },
    { title: "Total", cell: (model) => number(all(model)), class: "number" },
  ];
  return [table(columns, data.models), legend(STATES.filter(({ key }) => data.total[key]))];
}

function waits({ longestWaits, othersWaiting, states }) {
  const item = (job) =>
    h(
      "li",
      h("div.row.apart", jobLink(job, `${job.namespace}/${job.name}`), h("span.quiet", age(job.created))),
      h("p.quiet", [job.queue, job.wants > 0 && amount(job.wants), expectedStart(job)].filter(Boolean).join(" · ")),
      job.reason && h("p.brief", { title: job.reason }, job.reason),
    );
  const others = othersWaiting > 0 && note(`Other tenants have ${count(othersWaiting, "job")} waiting.`);
  if (!longestWaits.length) return [empty(othersWaiting ? "None of your jobs waits" : "Nothing waits", "Every job has its room."), others];
  const more = states.Waiting - othersWaiting > longestWaits.length;
  return [
    h("ul.list", longestWaits.map(item)),
    more && note(h("a", { href: address("jobs", { state: "Waiting" }) }, "All waiting jobs")),
    others,
  ];
}

function problems({ problems: found, moreProblems }) {
  const item = ({ text, link }) => h("li.problem", h("span.alarm", { "aria-hidden": "true" }, "▲"), h("a", { href: `#/${link}` }, text));
  return [
    found.length ? h("ul.list", found.map(item)) : empty("All is well", "No node, queue or job is in trouble."),
    moreProblems > 0 && note(`And ${moreProblems} more.`),
    !status.configKnown && note("The scheduler's config was not found, so answers assume the default. Pass --scheduler-conf for another."),
  ];
}
