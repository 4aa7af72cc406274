// The admin API. The token stays in this tab, and no request carries a cookie.

const TOKEN_KEY = "weir-token";

export class ApiError extends Error {
  constructor(status, reply) {
    super(reply.error ?? `the broker answered with status ${status}`);
    this.status = status;
    this.needsLink = reply.needsLink === true;
  }
}

function authorization() {
  const token = sessionStorage.getItem(TOKEN_KEY);
  return token ? { Authorization: `Bearer ${token}` } : {};
}

async function request(path, options) {
  const response = await fetch(`v1/${path}`, options).catch(() => {
    throw new ApiError(0, { error: "the broker cannot be reached" });
  });
  const reply = await response.json().catch(() => ({}));
  if (!response.ok) throw new ApiError(response.status, reply);
  return reply;
}

export function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null);
  return request(`${path}?${new URLSearchParams(given)}`, { headers: authorization() });
}

export function post(path, body) {
  const headers = { ...authorization(), "Content-Type": "application/json" };
  return request(path, { method: "POST", headers, body: JSON.stringify(body) });
}

/** Every page of a list. */
export async function list(path, query = {}) {
  const items = [];
  for (let after = 0; after !== null; ) {
    const page = await get(path, { ...query, after });
    items.push(page.items);
    after = page.next;
  }
  return items.flat();
}

async function startSession(credentials) {
  const { token } = await request("session", { method: "POST", headers: { Authorization: credentials } });
  sessionStorage.setItem(TOKEN_KEY, token);
}

export async function logIn(user, password) {
  // A broker refuses a password on an unencrypted connection only once it has crossed, so a dummy goes first.
  const refusal = await startSession("Bearer none").catch((error) => error);
  if (refusal?.status === 403) throw refusal;
  const bytes = new TextEncoder().encode(`${user}:${password}`);
  return startSession(`Basic ${btoa(String.fromCharCode(...bytes))}`);
}

/** Takes the code that the OpenID provider has given. Its refusal says more than that a login is needed. */
export async function logInByCode(code) {
  const { token } = await post("login", code).catch((error) => Promise.reject(new Error(error.message)));
  sessionStorage.setItem(TOKEN_KEY, token);
}

/** Takes the code in a link from `weir console`. */
export function redeem(code) {
  return startSession(`Bearer ${code}`);
}

export function logOut() {
  sessionStorage.removeItem(TOKEN_KEY);
}

export function isLoggedIn() {
  return sessionStorage.getItem(TOKEN_KEY) !== null;
}
