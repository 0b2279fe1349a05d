// What surrounds every screen: the menu, the state of the connection, and the way in.

import { hasPastedToken, signIn, signOut } from "./api.js";
import { h } from "./dom.js";
import { clock } from "./format.js";
import { address } from "./route.js";
import { redraw, status } from "./state.js";

const THEMES = ["auto", "light", "dark"];
const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "auto";

const brand = () => h("span.brand", h("img", { src: "static/icon.svg", alt: "" }), "volcano-py");

export function shell(screens, current, trouble, content) {
  const link = ([name, { title }]) =>
    h("a", { href: address(name), "aria-current": name === current && "page" }, title);
  const skip = () => document.querySelector("h1")?.focus();
  return h(
    "div.shell",
    h("button.skip", { onclick: skip }, "Skip to content"),
    h("header.side", brand(), h("nav", { "aria-label": "Screens" }, [...screens].map(link)), footer(trouble)),
    h("main", h("div.banners", { role: "alert" }, banner(trouble)), content),
  );
}

function banner(trouble) {
  if (trouble) return h("p.banner", h("b", "▲ Lost the cluster. "), `What you see may be out of date: ${trouble}.`);
  const failed = "Reservations, shares and expected starts are missing. The dashboard's log says why.";
  return status.forecastFailed && h("p.banner", failed);
}

function footer(trouble) {
  const nextTheme = () => {
    root.dataset.theme = THEMES[(THEMES.indexOf(root.dataset.theme) + 1) % THEMES.length];
    localStorage.setItem("theme", root.dataset.theme);
    redraw();
  };
  return h(
    "div.standing",
    connection(trouble),
    h("span.quiet.where", { title: status.cluster }, status.user || status.cluster),
    h(
      "div.row",
      h("button.plain", { onclick: nextTheme }, `Theme: ${root.dataset.theme}`),
      hasPastedToken() && h("button.plain", { onclick: signOut }, "Sign out"),
    ),
  );
}

function connection(trouble) {
  if (trouble) return h("span.badge.bad", "▲ Offline");
  if (!status.revision) return h("span.badge.wait", "◔ Connecting");
  return status.live ? h("span.badge.good", "● Live") : h("span.badge.calm", `■ Snapshot of ${clock(status.now)}`);
}

let typed = "";
let refused = false;

export function signInForm(method, retry) {
  const onsubmit = async (event) => {
    event.preventDefault();
    signIn(method, typed.split("#key=").pop().replace(/[^!-~]/g, ""));
    [typed, refused] = ["", true]; // The form is drawn again only if the secret was refused.
    await retry();
  };
  const oninput = (event) => (typed = event.target.value);
  const advice =
    method === "key"
      ? "Open the address that the dashboard printed when it started, or paste it here."
      : ["Paste a Kubernetes token, such as one from ", h("code", "kubectl create token NAME"), ". You see and do only what it allows."];
  return h(
    "main.gate",
    h(
      "form.card",
      { onsubmit },
      brand(),
      h("h1", "Sign in"),
      h("p.quiet", advice),
      h("label", method === "key" ? "Address or key" : "Token", h("input", { type: "password", required: true, autocomplete: "off", value: typed, oninput })),
      h("p.alarm", { role: "alert" }, refused && `That ${method} is wrong, or has expired.`),
      h("button.primary", "Sign in"),
    ),
  );
}
