// Requests to the dashboard's server. No cookie is used, since every port of a host would get it.

export class Refusal extends Error {
  constructor(status, body) {
    super(body.error);
    this.status = status;
    this.method = body.method;
  }
}

/** A key ends with its server, so all tabs may share it. A token is kept for this tab only. */
export function signIn(method, secret) {
  (method === "key" ? localStorage : sessionStorage).setItem("secret", secret);
}

export function signOut() {
  sessionStorage.removeItem("secret");
  location.reload();
}

export const hasPastedToken = () => sessionStorage.getItem("secret") !== null;

export async function send(path, options = {}) {
  const secret = sessionStorage.getItem("secret") ?? localStorage.getItem("secret");
  const headers = { "Content-Type": "application/json" };
  if (secret) headers.Authorization = `Bearer ${secret}`;
  const response = await fetch(`api/${path}`, { ...options, headers }).catch(() => {
    throw new Refusal(0, { error: "the dashboard's server does not answer" });
  });
  if (response.ok) return response;
  const unreadable = { error: `the server answered HTTP ${response.status}` };
  throw new Refusal(response.status, await response.json().catch(() => unreadable));
}

export async function get(path, query = {}) {
  const signal = AbortSignal.timeout(path === "status" ? 10_000 : 120_000);
  return (await send(`${path}?${new URLSearchParams(query)}`, { signal })).json();
}

export async function post(path, body) {
  return (await send(path, { method: "POST", body: JSON.stringify(body) })).json();
}

/** A job's id or a queue's name as part of a path. Its slashes stay. */
export const escaped = (name) => name.split("/").map(encodeURIComponent).join("/");
