import { escaped, get } from "../api.js";
import { legend } from "../bars.js";
import { actionButtons } from "../confirm.js";
import { h } from "../dom.js";
import { amount, count } from "../format.js";
import { badge, card, facts, heading } from "../parts.js";
import { address } from "../route.js";
import { PALETTE, budget, use } from "./queues.js";

export const load = ({ subject }) => get(`queues/${escaped(subject)}`);

export function view(queue) {
  const target = { path: `queues/${escaped(queue.name)}`, name: `queue ${queue.name}`, uid: queue.uid, actions: queue.actions };
  const quota = (value) => (value === null ? "None" : amount(value));
  const jobs = (state, size) => h("a", { href: address("jobs", { queue: queue.leaf && queue.name, state }) }, count(size, "job"));
  return [
    heading([queue.name, badge(queue.state)], queue.problem ? `This queue ${queue.problem}` : "Queue", actionButtons(target)),
    h(
      "div.columns.even",
      card(
        "Use",
        facts([
          ["In use", amount(queue.used)],
          ["Borrows", queue.borrows > 0 && amount(queue.borrows)],
          ["Lends", queue.lends > 0 && amount(queue.lends)],
          ["Running", jobs("Running", queue.running)],
          ["Waiting", [jobs("Waiting", queue.waiting), queue.wanted > 0 && `, for ${amount(queue.wanted)}`]],
        ]),
        (queue.used > 0 || queue.share > 0) && [use(queue, Math.max(queue.used, queue.share ?? 0)), legend(PALETTE)],
      ),
      card(
        "Quota",
        facts([
          ["Guarantee", quota(queue.guarantee)],
          ["Share", quota(queue.share)],
          ["Limit", quota(queue.limit)],
          ...Object.entries(queue.modelLimits).map(([model, limit]) => [`Limit of ${model}`, amount(limit)]),
          ["Budget", queue.budgets.length ? queue.budgets.map(budget) : "None"],
        ]),
        h("a", { href: address("what-if", { queue: queue.name }) }, "Try another quota"),
      ),
    ),
  ];
}
