import { get, send } from "../api.js";
import { inWords, legend, series } from "../bars.js";
import { h } from "../dom.js";
import { number, sentence, sum } from "../format.js";
import { card, empty, heading, note, table, tabs } from "../parts.js";
import { redraw } from "../state.js";

export const title = "Usage";

const GROUPINGS = [["", "Queue"], ["namespace", "Namespace"], ["model", "Model"]];
const PERIODS = [["7", "7 days"], ["", "30 days"], ["90", "90 days"], ["365", "1 year"]];
const OTHERS = { key: "(others)", label: "All others", class: "others" };

let downloadError = null;

export const load = ({ query }) => get("usage", query);

export function view({ by, days, rows, coloured, problems }, { query }) {
  const total = sum(rows.map((row) => row.acceleratorHours));
  const palette = [...series(coloured), OTHERS].map((look) => ({ ...look, label: look.label || "Unknown" }));
  const hours = (name, field, look = "number optional") => ({ title: name, cell: (row) => number(row[field]), class: look });
  const columns = [
    { title: sentence(by), cell: (row) => row[by] || "Unknown" },
    hours("GPU-hours", "acceleratorHours", "number"),
    { title: "Of all", cell: (row) => `${Math.round((100 * row.acceleratorHours) / (total || 1))}%`, class: "number" },
    hours("Borrowed", "borrowedHours"),
    hours("Lost", "lostHours"),
    hours("CPU-hours", "cpuHours"),
  ];
  return [
    heading(title, `${number(Math.round(total))} GPU-hours`, rows.length > 0 && h("button", { onclick: () => download(query) }, "Download CSV")),
    h("div.row.apart.filters", tabs("by", "Group by", GROUPINGS, query.by ?? ""), tabs("days", "Period", PERIODS, query.days ?? "")),
    downloadError && h("p.banner", { role: "alert" }, `The download failed: ${downloadError.message}.`),
    rows.length
      ? [card("GPU-hours by day", chart(days, palette)), card(null, table(columns, rows))]
      : card(null, empty("No usage in this period", "Hours are recorded while jobs run. A snapshot holds none.")),
    problems.map((text) => note(text)),
  ];
}

function chart(days, palette) {
  const most = Math.max(1, ...days.map((day) => sum(Object.values(day.parts))));
  const column = ({ day, parts }) => {
    const words = `${day}: ${inWords(parts, palette) || "none"}`;
    const block = (look) => h("span.fill", { class: look.class, style: { height: `${(100 * parts[look.key]) / most}%` } }, days.length <= 31 && look.letter);
    return h("div.day", { role: "img", "aria-label": words, title: words }, palette.filter(({ key }) => parts[key]).map(block));
  };
  return [
    h(
      "div.chart",
      h("div.scale.quiet", [most, most / 2, 0].map((value) => h("span", number(most > 20 ? Math.round(value) : value)))),
      h("div.days", { class: days.length > 31 && "dense" }, days.map(column)),
      h("div.row.apart.quiet.dates", h("span", days[0].day), h("span", days.at(-1).day)),
    ),
    legend(palette.filter(({ key }) => days.some((day) => day.parts[key]))),
  ];
}

async function download(query) {
  try {
    const href = URL.createObjectURL(await (await send(`usage.csv?${new URLSearchParams(query)}`)).blob());
    h("a", { href, download: "usage.csv" }).click();
    URL.revokeObjectURL(href);
    downloadError = null;
  } catch (error) {
    downloadError = error;
  }
  redraw();
}
