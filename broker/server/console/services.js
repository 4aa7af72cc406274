// Bridges and listeners.

import { list } from "./api.js";
import { badge, card, h, linkTo, show, table } from "./dom.js";
import { number } from "./format.js";

const TONES = { Running: "good", Stopped: "plain", Draining: "plain", Refused: "bad", Halted: "bad" };

export const toneOf = (service) => TONES[service.state] ?? "warning";

const state = (it) => [badge(it.state, toneOf(it)), it.message && h("small.reason", {}, it.message)];
const selector = (it) => it.selector && h("code.clip", {}, it.selector);

function servicePage(title, path, columns) {
  return (page) => async () => {
    const items = await list(path);
    show(page, h("h1", {}, title), card(null, table(items, columns, `This broker has no ${path}.`)));
  };
}

export const bridgesPage = servicePage("Bridges", "bridges", [
  ["Name", (it) => h("b", {}, it.name)],
  ["State", state],
  ["Source", (it) => [h("div", {}, it.source), selector(it)]],
  ["Target", (it) => it.target],
  [
    "Quality of service",
    (it) => [
      it.effectiveQualityOfService ?? "–",
      " ",
      it.degraded && badge(`asked for ${it.qualityOfService}`, "warning"),
    ],
  ],
  ["Mode", (it) => it.effectiveMode ?? "–"],
  [">Forwarded", (it) => number(it.forwarded)],
  [">Lag", (it) => number(it.lag)],
]);

export const listenersPage = servicePage("Listeners", "listeners", [
  ["Name", (it) => h("b", {}, it.name)],
  ["State", state],
  ["Source", (it) => [h("div", {}, linkTo({ address: it.source })), selector(it)]],
  ["Endpoint", (it) => it.endpoint],
  [">Sessions", (it) => `${it.activeSessions} of ${it.maxSessions}`],
  ["Limited by", (it) => it.limitedBy ?? "–"],
  [">Delivered", (it) => number(it.delivered)],
  [">Failed", (it) => number(it.failed)],
]);
