// Spines, racks and nodes as boxes inside boxes.

import { bar, cells } from "./bars.js";
import { h } from "./dom.js";
import { count } from "./format.js";

const SIGNS = { unhealthy: "▲ ", cordoned: "■ " };

/** `link(query)` gives the address of an area or a node, or nothing if they cannot be opened. */
export function map(root, palette, link, chosen) {
  const node = ({ name, health, parts }) =>
    h(
      "a.node",
      { href: link({ node: name }), class: health, "aria-current": name === chosen && "true" },
      h("span.name", { title: health === "healthy" ? name : `${name} is ${health}` }, SIGNS[health], name),
      cells(parts, palette),
    );

  const size = (area) => [
    count(area.count, "node"),
    area.unhealthy > 0 && h("span.alarm", ` ▲ ${area.unhealthy} unhealthy`),
  ];

  const tile = (area) =>
    h(
      "a.node",
      { href: link({ area: area.name }), class: area.unhealthy > 0 && "unhealthy", title: count(area.count, "node") },
      h("span.name", area.unhealthy > 0 && `▲${area.unhealthy} `, area.name),
      bar(area.parts, palette),
    );

  const box = (area) =>
    h(
      "section.area",
      { class: area.areas.length || area.nodes.length > 16 ? "wide" : null },
      h("h3", h("a", { href: link({ area: area.name }) }, area.name), h("span.quiet", size(area))),
      inside(area),
    );

  function inside(area) {
    const isOpen = (child) => child.areas.length + child.nodes.length > 0;
    const boxes = area.areas.filter(isOpen).map(box);
    const tiles = [...area.areas.filter((child) => !isOpen(child)).map(tile), ...area.nodes.map(node)];
    return [boxes.length > 0 && h("div.areas", boxes), tiles.length > 0 && h("div.nodes", tiles)];
  }

  return h("div.map", inside(root));
}
