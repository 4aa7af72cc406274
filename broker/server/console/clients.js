// Connections, consumers, subscriptions and transactions.

import { list, post } from "./api.js";
import { action, ask, toast } from "./dialogs.js";
import { button, card, h, linkTo, show, table } from "./dom.js";
import { counted, duration, number, stateBadges } from "./format.js";

const who = [
  ["Client id", (it) => h("span.clip", {}, it.clientId || "(another namespace)")],
  ["User", (it) => it.user],
];

const links = (addresses) => addresses.map((address, at) => [at > 0 && ", ", linkTo({ address })]);

function ending(label, question, effect, path, body, done) {
  const end = async () => {
    if (!(await ask(question, h("p", {}, effect), label))) return;
    await post(path, body);
    toast(done);
  };
  return button(label, action(end), "danger.small");
}

function closing({ connection: id, clientId }) {
  const effect = "The messages that it holds go to other consumers, and its open transactions are rolled back.";
  return ending(
    "Disconnect",
    `Close connection ${id} of ${clientId}?`,
    effect,
    "connections/close",
    { id },
    `Closed connection ${id}.`,
  );
}

export function consumerTable(consumers, mayManage) {
  return table(consumers, [
    ...who,
    ["From", (it) => it.remoteAddress ?? "–"],
    [
      "Reads",
      (it) => [
        it.browser && "browsing ",
        it.standby && "standing by for ",
        it.subscription && `${it.subscription} `,
        it.selector ? h("code.clip", {}, it.selector) : "everything",
      ],
    ],
    [">Delivered", (it) => number(it.delivered)],
    [">Unacknowledged", (it) => number(it.unacknowledged)],
    [">Held for", (it) => (it.oldestUnacknowledgedMs === null ? "–" : duration(it.oldestUnacknowledgedMs))],
    [">Credit", (it) => number(it.credit)],
    [">", (it) => mayManage && closing(it)],
  ]);
}

export function subscriptionTable(subscriptions, place, mayManage) {
  const dropping = ({ id, name, messages }) => {
    const effect = `It holds ${counted(messages, "message")}. This cannot be undone.`;
    return ending(
      "Drop",
      `Drop the subscription ${name}?`,
      effect,
      "subscriptions/drop",
      { ...place, subscription: `id:${id}` },
      `Dropped ${name}.`,
    );
  };
  return table(subscriptions, [
    ["Name", (it) => h("span.clip", {}, it.name)],
    ["Client id", (it) => h("span.clip", {}, it.clientId ?? "–")],
    ["Kind", (it) => `${it.shared ? "shared " : ""}${it.durable ? "durable" : "volatile"}`],
    ...(subscriptions.some((it) => it.pattern) ? [["Address", (it) => h("code.clip", {}, it.pattern ?? "–")]] : []),
    ["Selector", (it) => h("code.clip", {}, it.selector ?? "–")],
    [">Consumers", (it) => number(it.consumers)],
    [">Messages", (it) => number(it.messages)],
    ["States", (it) => stateBadges(it.states)],
    [">", (it) => mayManage && it.consumers === 0 && dropping(it)],
  ]);
}

const TRANSACTION_STATES = {
  Open: "open",
  Prepared: "prepared",
  HeuristicallyCommitted: "committed by hand",
  HeuristicallyRolledBack: "rolled back by hand",
};

function transactionActions({ id, sends, receives, state }) {
  const work = `${counted(sends, "send")} and ${counted(receives, "acknowledgement")}`;
  const end = (label, effect, path, done) =>
    ending(label, `${label} transaction ${id}?`, effect, `transactions/${path}`, { id }, `${done} transaction ${id}.`);
  if (state === "Open") {
    return end("Roll back", `This undoes ${work}. Its commit will fail.`, "rollback", "Rolled back");
  }
  if (state !== "Prepared") {
    return end("Forget", "Its transaction manager will never hear how it ended.", "forget", "Forgot");
  }
  const warning = "The other resources of its global transaction may end the other way.";
  return [
    end("Commit", `This carries out ${work}. ${warning}`, "commit", "Committed"),
    " ",
    end("Roll back", `This undoes ${work}. ${warning}`, "rollback", "Rolled back"),
  ];
}

export function transactionTable(transactions, mayManage) {
  const columns = [
    ["Id", (it) => it.id],
    ...who,
    ["State", (it) => TRANSACTION_STATES[it.state]],
    ["Xid", (it) => (it.xid ? h("code.clip", { title: it.xid }, it.xid) : "–")],
    ["Destinations", (it) => links(it.addresses)],
    [">Age", (it) => duration(it.ageMs)],
    [">Sends", (it) => number(it.sends)],
    [">Receives", (it) => number(it.receives)],
    [">", (it) => mayManage && transactionActions(it)],
  ];
  return table(transactions, columns, "No transaction has work in it.");
}

export function clientsPage(page) {
  const columns = [
    ["Id", (it) => it.connection],
    ...who,
    ["From", (it) => `${it.remoteAddress ?? "–"}${it.tls ? " (TLS)" : ""}`],
    ["Sends to", (it) => links(it.sendsTo)],
    ["Receives from", (it) => links(it.receivesFrom)],
    [">Age", (it) => duration(it.ageMs)],
    [">Unacknowledged", (it) => number(it.unacknowledged)],
    [">", closing],
  ];
  return async () => {
    const [connections, transactions] = await Promise.all([list("connections"), list("transactions")]);
    connections.sort((a, b) => b.unacknowledged - a.unacknowledged);
    show(
      page,
      h("h1", {}, "Clients"),
      card("Open transactions", transactionTable(transactions, true)),
      card("Connections", table(connections, columns, "No client is connected.")),
    );
  };
}
