// Follows the address and the server's status, and loads and draws the current screen.
// A screen has a `title`, `load(route)`, which gives its data, and `view(data, route)`.

import { get, signIn } from "./api.js";
import { patch } from "./dom.js";
import { sentence } from "./format.js";
import { empty, failure, loading } from "./parts.js";
import { currentRoute } from "./route.js";
import * as cluster from "./screens/cluster.js";
import * as job from "./screens/job.js";
import * as jobs from "./screens/jobs.js";
import * as overview from "./screens/overview.js";
import * as queue from "./screens/queue.js";
import * as queues from "./screens/queues.js";
import * as timeline from "./screens/timeline.js";
import * as usage from "./screens/usage.js";
import * as whatIf from "./screens/what-if.js";
import { shell, signInForm } from "./shell.js";
import { status } from "./state.js";

const POLL_MILLISECONDS = 500;
const SCREENS = new Map(Object.entries({ overview, jobs, queues, cluster, timeline, "what-if": whatIf, usage }));
const DETAILS = new Map(Object.entries({ jobs: job, queues: queue }));

let route;
let refusal = null; // Of the last request for the status.
let shown = {}; // The current screen's `data` or `error`, and the `revision` that it is from.
let requests = 0;

const screenOf = ({ screen, subject }) => (subject ? DETAILS : SCREENS).get(screen);

function content() {
  if (!screenOf(route)) return empty("There is no such page", "Choose one from the menu.");
  if (shown.data) return screenOf(route).view(shown.data, route);
  if (shown.error) return failure("This cannot be shown", sentence(shown.error.message));
  if (refusal) return failure("No connection", sentence(refusal.message));
  return loading(status.revision === null ? "Reading the cluster…" : "Loading…");
}

function draw() {
  const page =
    refusal?.status === 401
      ? signInForm(refusal.method, check)
      : shell(SCREENS, route.screen, refusal?.message ?? status.trouble, content());
  document.title = `${route.subject.split("/").pop() || screenOf(route)?.title || "Not found"} · volcano-py`;
  patch(document.getElementById("app"), [page]);
}

async function load() {
  if (!status.revision || !screenOf(route)) return;
  const [request, revision] = [++requests, status.revision];
  let result;
  try {
    result = { revision, data: await screenOf(route).load(route) };
  } catch (error) {
    // Through an outage the last data stays, under a banner, and the next poll tries again.
    const passing = error.status === 0 || error.status >= 500;
    result = passing ? { data: shown.data, error } : { revision, error };
  }
  if (request === requests) shown = result;
}

async function check() {
  try {
    Object.assign(status, await get("status"));
    refusal = null;
    if (shown.revision !== status.revision) await load();
  } catch (error) {
    refusal = error;
  }
  draw();
}

async function poll() {
  if (!document.hidden && refusal?.status !== 401) await check();
  setTimeout(poll, POLL_MILLISECONDS);
}

async function navigate() {
  if (location.hash.startsWith("#key=")) {
    signIn("key", location.hash.slice("#key=".length));
    history.replaceState(null, "", "#/overview"); // So that a shared address never holds the key.
    refusal = null;
  }
  const before = route;
  route = currentRoute();
  const moved = before && (before.screen !== route.screen || before.subject !== route.subject);
  if (moved) {
    shown = {};
    scrollTo(0, 0);
  }
  draw();
  await load();
  draw();
  if (moved) document.querySelector("h1")?.focus({ preventScroll: true });
}

addEventListener("hashchange", navigate);
addEventListener("redraw", draw);
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});
navigate().then(poll);
