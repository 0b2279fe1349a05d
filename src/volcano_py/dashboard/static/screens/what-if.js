import { evictions, placements, reasons } from "../answer.js";
import { get, post } from "../api.js";
import { h } from "../dom.js";
import { amount, count, sentence } from "../format.js";
import { card, empty, failure, heading, loading, note } from "../parts.js";
import { address } from "../route.js";
import { redraw, status } from "../state.js";

export const title = "What if";

const MAX_SHARED_MANIFEST = 4000;
const VERDICTS = {
  Waits: ["wait", "◔ Would wait"],
  Starts: ["good", "● Would start now"],
  StartsAfterEvictions: ["bad", "▲ Would start after evictions"],
};

let form = {}; // The fields by name, as in the address.
let filledFrom = null;
let attempt = null; // `{}` while it runs, and then its `outcome` or `error`.

export const load = () => get("what-if");

export function view(choices, { query }) {
  if (filledFrom !== location.hash) [form, filledFrom, attempt] = [{ ...query }, location.hash, null];
  form.namespace ??= choices.namespaces.includes("default") ? "default" : choices.namespaces[0];
  form.field ??= "capability";
  form.like ??= choices.nodes[0]?.name;
  return [
    heading(title, "Runs the scheduler on a copy of the cluster. Nothing is written."),
    h("div.columns.even", proposal(choices), h("div.stack", { "aria-live": "polite" }, result())),
  ];
}

function field(label, tag, name, attributes, ...options) {
  const oninput = (event) => (form[name] = event.target.value);
  return h("label", label, h(tag, { name, value: form[name] ?? "", oninput, ...attributes }, options));
}

const option = (value, text = value) => h("option", { value }, text);

function proposal({ namespaces, queues, nodes, resource }) {
  const fill = () => {
    form.manifests = example(resource, form.queue || "default");
    redraw();
  };
  const like = (node) => option(node.name, `${node.name} (${amount(node.total)}${node.model && `, ${node.model}`})`);
  return h(
    "form.card",
    { onsubmit },
    h("div.row.apart", h("h2", "Submit work"), h("button.plain", { type: "button", onclick: fill }, "Use an example")),
    field("Manifests, as for kubectl", "textarea", "manifests", { rows: 11, spellcheck: "false", placeholder: "A Job, PodGroup, pod or Deployment" }),
    field("Namespace, where they name none", "select", "namespace", {}, namespaces.map((name) => option(name))),
    h("h2", "Change a quota"),
    h(
      "div.fields",
      field("Queue", "select", "queue", {}, option("", "None"), queues.map((name) => option(name))),
      field("Quota", "select", "field", {}, option("capability", "Limit"), option("deserved", "Deserved"), option("guarantee", "Guarantee")),
      field(status.unit, "input", "amount", { type: "number", min: 0, max: 1e9 }),
    ),
    nodes.length > 0 && [
      h("h2", "Add nodes"),
      h("div.fields", field("How many", "input", "count", { type: "number", min: 0, max: 1000 }), field("Like", "select", "like", {}, nodes.map(like))),
    ],
    h("button.primary", "Try it"),
  );
}

async function onsubmit(event) {
  event.preventDefault();
  const { manifests = "", namespace, queue, field: quota, amount: size, like, count: added } = form;
  const shared = address("what-if", { ...form, manifests: manifests.length <= MAX_SHARED_MANIFEST && manifests });
  if (shared !== location.hash) history.pushState(null, "", shared);
  filledFrom = location.hash;
  const mine = (attempt = {});
  redraw();
  try {
    if (size && !queue) throw new Error("choose the queue whose quota is to change");
    mine.outcome = await post("what-if", {
      manifests,
      namespace,
      quota: size ? { queue, field: quota, amount: Number(size) } : null,
      nodes: added > 0 ? { like, count: Number(added) } : null,
    });
  } catch (error) {
    mine.error = error;
  }
  redraw();
  document.querySelector(".stack")?.scrollIntoView({ block: "nearest" });
}

function result() {
  if (!attempt) return card(null, empty("Nothing tried yet", "Fill in any part of the form, to see what starts, where, and who is evicted."));
  if (attempt.error) return card(null, failure("It could not be tried", attempt.error.message.startsWith("manifest") ? attempt.error.message : sentence(attempt.error.message)));
  if (!attempt.outcome) return card(null, loading("Running the scheduler…"));
  const { items, unblocked, moreUnblocked, others, notes } = attempt.outcome;
  return [
    items.map(verdict),
    unblocked.length > 0 && h("h2", "Waiting jobs that would start"),
    unblocked.map(verdict),
    moreUnblocked > 0 && note(`And ${moreUnblocked} more.`),
    others.jobs > 0 && card("Other tenants", h("p", `${count(others.jobs, "waiting job")} would start, with ${amount(others.amount)}.`), evictions(others.evictions)),
    items.length + unblocked.length + others.jobs === 0 && card(null, empty("Nothing would change", "No waiting job would start.")),
    notes.map((text) => note(text)),
  ];
}

function verdict(answer) {
  const [tone, text] = VERDICTS[answer.verdict] ?? ["calm", answer.verdict];
  return card(
    null,
    h("div.row.apart", h("h2", `${answer.kind} ${answer.namespace}/${answer.name}`), h("span.badge", { class: tone }, text)),
    reasons(answer),
    placements(answer),
    evictions(answer.evictions),
  );
}

const example = (resource, queue) => `apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: trial
spec:
  queue: ${queue.split("/").pop()}
  minAvailable: 2
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          containers:
            - name: main
              image: pytorch/pytorch
              resources:
                limits: {${resource}: 8}
`;
