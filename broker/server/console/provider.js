// Logging in through the broker's OpenID provider, with an authorization code and PKCE (RFC 7636).

import * as api from "./api.js";

const PENDING_KEY = "weir-provider-login";

function encode(bytes) {
  const base64 = btoa(String.fromCharCode(...new Uint8Array(bytes)));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

const randomText = () => encode(crypto.getRandomValues(new Uint8Array(32)));
const ownUrl = () => location.origin + location.pathname;

/** Sends the browser to the provider. */
export async function leave({ authorizationEndpoint, clientId, scope }) {
  if (!authorizationEndpoint) throw new Error("the broker has not reached its OpenID provider");
  if (!isSecureContext) throw new Error("a login through the provider needs https");
  const pending = { state: randomText(), verifier: randomText(), page: location.hash };
  const challenge = encode(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(pending.verifier)));
  sessionStorage.setItem(PENDING_KEY, JSON.stringify(pending));
  const url = new URL(authorizationEndpoint);
  const query = { response_type: "code", client_id: clientId, redirect_uri: ownUrl(), scope, state: pending.state };
  for (const [name, value] of Object.entries({ ...query, code_challenge: challenge, code_challenge_method: "S256" })) {
    url.searchParams.set(name, value);
  }
  location.assign(url);
}

/** Starts a session, if the browser has just come back from the provider. */
export async function finish() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) return;
  const pending = JSON.parse(sessionStorage.getItem(PENDING_KEY));
  sessionStorage.removeItem(PENDING_KEY);
  history.replaceState(null, "", location.pathname + (pending?.page ?? ""));
  // Otherwise a link could log its reader in as whoever made it.
  if (answer.get("state") !== pending?.state) throw new Error("that login was not begun in this tab");
  if (answer.has("error")) throw new Error(`the provider said: ${answer.get("error")}`);
  await api.logInByCode({ code: answer.get("code"), verifier: pending.verifier, redirectUri: ownUrl() });
}
