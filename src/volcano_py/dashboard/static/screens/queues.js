import { get } from "../api.js";
import { bar, legend } from "../bars.js";
import { h } from "../dom.js";
import { amount, count, number } from "../format.js";
import { badge, card, empty, heading, note, table } from "../parts.js";
import { address } from "../route.js";
import { status } from "../state.js";

export const title = "Queues";

export const PALETTE = [
  { key: "own", label: "In use", class: "used" },
  { key: "borrowed", label: "Borrowed", class: "borrowed" },
  { key: "lent", label: "Lent", class: "lent" },
  { key: "unused", label: "Share, idle", class: "idle" },
];

export const load = () => get("queues");

export function view({ items, others, total }) {
  const scale = Math.max(1, ...items.map((queue) => Math.max(queue.used, queue.share ?? 0)));
  const quota = (name, field) => ({ title: name, cell: (queue) => stated(queue[field]), class: "number optional" });
  const columns = [
    { title: "Queue", cell: name },
    { title: "Use", cell: (queue) => use(queue, scale), class: "gauge" },
    { title: "Used", cell: (queue) => number(queue.used), class: "number" },
    quota("Guarantee", "guarantee"),
    quota("Share", "share"),
    quota("Limit", "limit"),
    { title: "Budget", cell: (queue) => (queue.budgets.length ? queue.budgets.map(budget) : "–"), class: "number optional" },
    { title: "Running", cell: (queue) => number(queue.running), class: "number optional" },
    { title: "Waiting", cell: (queue) => number(queue.waiting), class: "number" },
  ];
  return [
    heading(title, `How ${amount(total)} are shared`),
    card(null, items.length ? [table(columns, items), legend(PALETTE)] : empty("No queues to show", "A queue appears once it exists and you may see it.")),
    others.queues > 0 && note(`${count(others.queues, "other queue")}, with ${amount(others.used)} in use.`),
    card("Who lends and who borrows", loans(items, others)),
  ];
}

export const stated = (value) => (value === null ? "–" : number(value));

function name(queue) {
  return h(
    "div",
    { style: { paddingLeft: `${Math.min(queue.depth, 6) * 1.1}em` } },
    h("div.row", h("a", { href: address(`queues/${queue.name}`) }, queue.name), queue.state !== "Open" && badge(queue.state)),
    queue.problem && h("p.alarm", `It ${queue.problem}`),
  );
}

export function use({ used, share, borrows, lends }, scale) {
  const parts = { own: used - borrows, borrowed: borrows, lent: lends, unused: Math.max(0, (share ?? 0) - used - lends) };
  const width = `${(100 * Math.max(used, share ?? 0)) / scale}%`;
  return width !== "0%" && h("div", { style: { width } }, bar(parts, PALETTE));
}

export function budget({ usedHours, acceleratorHours, period, model, state }) {
  const text = `${number(Math.round(usedHours))} of ${number(acceleratorHours)} h this ${period}${model ? ` (${model})` : ""}`;
  return state === "Available" ? h("p", text) : h("p.alarm", `▲ ${text}`);
}

function loans(items, others) {
  const leaves = [...items.filter((queue) => queue.leaf), { ...others, name: "Other queues" }];
  const side = (field, label) => {
    const found = leaves.filter((queue) => queue[field] >= 0.05).sort((a, b) => b[field] - a[field]);
    const item = (queue) => h("li.row.apart", h("span", queue.name), h("b", amount(queue[field])));
    return h("div", h("h3", label), found.length ? h("ul.list", found.map(item)) : note("None has an idle share."));
  };
  if (!status.forecast) return note("Working out the shares…");
  if (!leaves.some((queue) => queue.borrows >= 0.05)) return empty("Nobody borrows", "Every queue is within its share.");
  return h("div.columns.even", side("lends", "Lenders"), side("borrows", "Borrowers"));
}
