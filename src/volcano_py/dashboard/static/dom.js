// Builds elements, and brings the page up to date with them. Text is only ever set as text.

const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit"];

/** An element, as in `h("a.quiet", { href }, "text")`. Children that are null or false are left out. */
export function h(name, attributes, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (attributes?.constructor !== Object) {
    children.unshift(attributes);
    attributes = {};
  }
  if (attributes.class) classes.push(attributes.class);
  if (classes.length) element.className = classes.join(" ");
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  for (const [key, value] of Object.entries(attributes)) {
    if (value == null || value === false || key === "class") continue;
    if (key === "style") Object.assign(element.style, value);
    else if (key === "value" || HANDLERS.includes(key)) element[key] = value;
    else element.setAttribute(key, value === true ? "" : value);
  }
  return element;
}

/** Give `parent` these children. Elements are kept where they can be, and so are focus and scroll. */
export function patch(parent, children) {
  const old = [...parent.childNodes];
  children.forEach((child, index) => {
    if (!old[index]) parent.append(child);
    else if (old[index].nodeName !== child.nodeName) old[index].replaceWith(child);
    else if (child instanceof Element) update(old[index], child);
    else if (old[index].data !== child.data) old[index].data = child.data;
  });
  old.slice(children.length).forEach((child) => child.remove());
}

function update(element, wanted) {
  for (const name of element.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && name !== "open") element.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (element.getAttribute(name) === value) continue;
    // The content security policy forbids the style attribute, but not the style object.
    if (name === "style") element.style.cssText = value;
    else element.setAttribute(name, value);
  }
  for (const handler of HANDLERS) element[handler] = wanted[handler];
  const { value } = wanted;
  patch(element, [...wanted.childNodes]);
  if (element.matches("input, select, textarea") && element.value !== value) element.value = value;
}
