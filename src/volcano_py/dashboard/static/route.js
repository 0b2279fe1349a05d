// Addresses. All that a view shows follows from `#/SCREEN/SUBJECT?QUERY`, so it can be shared.

import { escaped } from "./api.js";

export function currentRoute() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const [screen, ...subject] = path.split("/");
  return {
    screen: screen || "overview",
    subject: subject.map(unescaped).join("/"),
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}

function unescaped(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

export function address(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${escaped(path)}${given.size ? `?${given}` : ""}`;
}

/** The current address with some of its query changed. */
export function changed(changes) {
  const { screen, subject, query } = currentRoute();
  return address(subject ? `${screen}/${subject}` : screen, { ...query, ...changes });
}

/** With `replace`, Back skips this step, as it should for each letter of a search. */
export function change(changes, { replace = false } = {}) {
  if (replace) location.replace(changed(changes));
  else location.assign(changed(changes));
}
