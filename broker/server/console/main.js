// Logging in, choosing the page, and keeping it fresh.
//
// A page is a function that takes its element and returns the function that draws it from the broker's status.

import * as api from "./api.js";
import { clientsPage } from "./clients.js";
import { destinationPage } from "./destination.js";
import { destinationsPage } from "./destinations.js";
import { button, h } from "./dom.js";
import { sentence } from "./format.js";
import * as history from "./history.js";
import { overviewPage } from "./overview.js";
import * as provider from "./provider.js";
import { bridgesPage, listenersPage } from "./services.js";

const REFRESH_MS = 2000;
/** A broker that is slow to answer is asked less often: at most a quarter of the time. */
const REST_FACTOR = 3;

const PAGES = new Map([
  ["overview", overviewPage],
  ["destinations", destinationsPage],
  ["destination", destinationPage],
  ["clients", clientsPage],
  ["bridges", bridgesPage],
  ["listeners", listenersPage],
]);
const TABS = ["Overview", "Destinations", "Clients", "Bridges", "Listeners"];

let session;
let view;
let timer;

const logo = () => h("span.logo", {}, h("img", { src: "console/icon.svg", alt: "" }), "Weir");

function showLogin(error) {
  [session, view] = [undefined, undefined];
  const reason = api.isLoggedIn() || error?.status !== 401 ? error : undefined;
  api.logOut();
  history.forget();
  const failure = h("p.failure", { role: "alert" }, reason && sentence(reason.message));
  const user = h("input", { name: "username", autocomplete: "username", autocapitalize: "none", required: true });
  const password = h("input", { name: "password", type: "password", autocomplete: "current-password", required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    api.logIn(user.value, password.value).then(start, (error) => failure.replaceChildren(sentence(error.message)));
  };
  const fields = [
    h("label", {}, "User", user),
    h("label", {}, "Password", password),
    h("button.primary", {}, "Log in"),
    failure,
  ];
  const content = error?.needsLink ? h("p", { role: "alert" }, sentence(error.message)) : fields;
  document.body.replaceChildren(h("form.card.login", { onsubmit }, logo(), content));
  user.focus();
  if (!error?.needsLink) offerProvider(failure);
}

async function offerProvider(failure) {
  const settings = (await api.get("login").catch(() => ({}))).provider;
  const leave = () => provider.leave(settings).catch((error) => failure.replaceChildren(sentence(error.message)));
  if (settings) failure.before(button("Log in with single sign-on", leave));
}

function openPage() {
  const [wanted, ...query] = location.hash.slice(1).split("?");
  const name = PAGES.has(wanted) ? wanted : "overview";
  const tab = (title) =>
    h("a", { href: `#${title.toLowerCase()}`, "aria-current": title.toLowerCase().startsWith(name) && "page" }, title);
  const [banner, page] = [h("p.banner", { role: "alert", hidden: true }), h("main.stack")];
  const account = [
    h("small", { title: session.person }, session.user),
    button(api.isLoggedIn() ? "Log out" : "Log in", () => showLogin(), "link"),
  ];
  const header = h(
    "header",
    {},
    logo(),
    h("span.broker", {}, `${session.namespace}/${session.broker}`),
    h("nav", {}, TABS.map(tab)),
    account,
  );
  document.title = `${session.broker} · Weir`;
  document.body.replaceChildren(header, banner, page, ...document.querySelectorAll(".toast"));
  view = { banner, page, draw: PAGES.get(name)(page, new URLSearchParams(query.join("?"))) };
  refresh();
}

async function refresh() {
  clearTimeout(timer);
  const [current, began] = [view, Date.now()];
  if (!current || document.hidden) return;
  let answerMs = 0;
  let failure;
  try {
    const status = await api.get("status");
    answerMs = Date.now() - began;
    history.record(status);
    await current.draw(status);
  } catch (error) {
    failure = error;
  }
  if (current !== view) return;
  if (failure?.status === 401) return showLogin(failure);
  current.banner.hidden = !failure;
  current.banner.textContent = failure ? sentence(failure.message) : "";
  current.page.classList.toggle("stale", Boolean(failure));
  clearTimeout(timer);
  timer = setTimeout(refresh, Math.max(REFRESH_MS - (Date.now() - began), answerMs * REST_FACTOR));
}

async function start() {
  try {
    const code = new URLSearchParams(location.hash.slice(1)).get("code");
    if (code) {
      window.history.replaceState(null, "", location.pathname);
      await api.redeem(encodeURIComponent(code));
    }
    await provider.finish();
    session = await api.get("session");
    openPage();
  } catch (error) {
    showLogin(error);
  }
}

addEventListener("hashchange", () => (session && !location.hash.startsWith("#code=") ? openPage() : start()));
addEventListener("weir-refresh", refresh);
document.addEventListener("visibilitychange", refresh);
start();
