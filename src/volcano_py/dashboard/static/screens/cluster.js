import { get } from "../api.js";
import { STATES, inWords, legend, series } from "../bars.js";
import { h } from "../dom.js";
import { amount, clock, count, sentence, sum } from "../format.js";
import { map } from "../map.js";
import { card, empty, facts, heading, jobLink, tabs } from "../parts.js";
import { changed } from "../route.js";

export const title = "Cluster";

const OTHERS = { key: "(others)", label: "Other work", class: "others" };

export const load = ({ query }) => get("cluster", query);

export function view({ area, trail, queues, node }, { query }) {
  const by = query.by === "health" ? "health" : "";
  const palette = by ? STATES : [...series(queues, (name) => `queue/${name}`), OTHERS, ...STATES];
  const size = `${amount(sum(Object.values(area.parts)))} on ${count(area.count, "node")}`;
  const step = (name) => h("a", { href: changed({ area: name, node: "" }) }, name || "Whole cluster");
  return [
    heading(title, size, tabs("by", "Colour", [["", "By queue"], ["health", "By health"]], by)),
    card(
      null,
      trail.length > 0 && h("nav.trail", { "aria-label": "Place in the network" }, ["", ...trail].map(step)),
      area.count ? [legend(palette, area.parts), map(area, palette, changed, node?.name)] : empty("No nodes yet", "They appear here as they join the cluster."),
    ),
    node && panel(node),
  ];
}

function panel(node) {
  const job = (each) => h("p", jobLink(each, `${each.namespace}/${each.name}`), h("span.quiet", ` ${amount(each.here)}, ${each.queue}`));
  return h(
    "aside.card.panel",
    { "aria-label": `Node ${node.name}` },
    h("div.row.apart", h("h2", node.name), h("a.button", { href: changed({ node: "" }) }, "Close")),
    facts([
      ["Health", node.problem ? h("span.alarm", `▲ ${sentence(node.problem)}`) : "Healthy"],
      ["Maintenance", node.maintenance.length > 0 && node.maintenance.map(([start, end]) => h("p", `${clock(start)} to ${clock(end)}`))],
      ["Model", node.model],
      ["Place", node.path.join(" › ")],
      ["Use", inWords(node.parts, STATES)],
      ["Jobs", node.jobs.length > 0 && node.jobs.map(job)],
      ["Other work", node.others > 0 && amount(node.others)],
    ]),
  );
}
