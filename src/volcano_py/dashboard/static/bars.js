// Amounts as bars and cells. `parts` has an amount by key, and a palette says how each key is drawn.

import { h } from "./dom.js";
import { number, sum } from "./format.js";

export const STATES = [
  { key: "used", label: "In use", class: "used" },
  { key: "reserved", label: "Reserved", class: "reserved" },
  { key: "idle", label: "Idle", class: "idle" },
  { key: "cordoned", label: "Cordoned", class: "cordoned" },
  { key: "unhealthy", label: "Unhealthy", class: "unhealthy" },
];

const MAX_CELLS = 16;
const LEAST_LETTERED = 0.1; // Of a bar. A narrower part would cut its letter off.

/** A colour and a letter for each name. */
export const series = (names, keyOf = (name) => name) =>
  names.map((name, index) => ({
    key: keyOf(name),
    label: name,
    class: `series-${index}`,
    letter: "ABCDEFG"[index],
  }));

const present = (parts, palette) => palette.filter(({ key }) => parts[key] > 0);

export const inWords = (parts, palette) =>
  present(parts, palette).map(({ key, label }) => `${label}: ${number(parts[key])}`).join(", ");

export function bar(parts, palette) {
  const least = LEAST_LETTERED * sum(Object.values(parts));
  const segment = (look) =>
    h("span.fill", { class: look.class, style: { flexGrow: parts[look.key] } }, parts[look.key] >= least && look.letter);
  const words = inWords(parts, palette);
  return h("span.bar", { role: "img", "aria-label": words, title: words }, present(parts, palette).map(segment));
}

/** One cell for each GPU, or a bar where they are too many or are shared. */
export function cells(parts, palette) {
  const amounts = Object.values(parts);
  if (sum(amounts) > MAX_CELLS || !amounts.every(Number.isInteger)) return bar(parts, palette);
  const run = (look) => Array.from({ length: parts[look.key] }, () => h("span.fill", { class: look.class }, look.letter));
  const words = inWords(parts, palette);
  return h("span.bar.cells", { role: "img", "aria-label": words, title: words }, present(parts, palette).map(run));
}

export const swatch = (look) => h("span.fill.swatch", { class: look.class, "aria-hidden": "true" }, look.letter);

export function legend(palette, parts) {
  const entry = (look) => h("li", swatch(look), look.label, parts && h("b", number(parts[look.key])));
  return h("ul.legend", (parts ? present(parts, palette) : palette).map(entry));
}
