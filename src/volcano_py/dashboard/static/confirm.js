// Asks before anything is changed, and says what came of it.

import { post } from "./api.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";

const TOAST_MILLISECONDS = 6000;
const CONSEQUENCES = {
  suspend: "Its pods stop and lose unsaved work. It frees its resources until it is resumed.",
  resume: "It joins its queue again, and starts with new pods.",
  delete: "Its pods and their logs go with it. This cannot be undone.",
  close: "It and the queues below it take no new work. What runs keeps running.",
  open: "It takes work again, as do the queues that closed with it.",
};

let toastTimer;

// "Close" alone would seem to close the page or the dialog.
const label = (action) => sentence(action) + (["open", "close"].includes(action) ? " queue" : "");

/** A button for each of the target's `actions`. Its `uid` keeps a namesake from being hit. */
export function actionButtons({ path, name, uid, actions }, after = () => {}) {
  return actions.map((action) => {
    const carryOut = () => post(path, { action, uid }).then(() => after(action));
    const onclick = () => ask(action, name, carryOut);
    return h("button", { onclick, class: action === "delete" && "danger" }, label(action));
  });
}

function ask(action, name, carryOut) {
  const dialog = document.getElementById("confirm");
  const problem = h("p.alarm", { role: "alert" });
  const agree = async ({ target: button }) => {
    button.disabled = true;
    try {
      await carryOut();
      dialog.close();
      toast(`Asked to ${action} ${name}.`);
    } catch (error) {
      problem.textContent = sentence(error.message);
      button.disabled = false;
    }
  };
  dialog.replaceChildren(
    h("h2", { id: "confirm-title" }, `${sentence(action)} ${name}?`),
    h("p", CONSEQUENCES[action]),
    problem,
    h(
      "div.row.end",
      h("button", { onclick: () => dialog.close(), autofocus: true }, "Cancel"),
      h("button.primary", { onclick: agree, class: action === "delete" && "danger" }, label(action)),
    ),
  );
  dialog.showModal();
}

function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), TOAST_MILLISECONDS);
}
