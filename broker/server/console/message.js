// One message in full.

import { get } from "./api.js";
import { open } from "./dialogs.js";
import { empty, facts, h } from "./dom.js";
import { bytes, stateBadge, time } from "./format.js";

const DUMP_BYTES_MAX = 1024;

export const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value));

function hexDump(base64) {
  const rows =
    atob(base64)
      .slice(0, DUMP_BYTES_MAX)
      .match(/[\s\S]{1,16}/g) ?? [];
  const hex = (row) => [...row].map((byte) => byte.charCodeAt(0).toString(16).padStart(2, "0")).join(" ");
  return rows.map((row) => `${hex(row).padEnd(48)} ${row.replace(/[^ -~]/g, ".")}`).join("\n");
}

function bodyOf({ text, base64, value, truncated }) {
  const shown = text ?? (base64 === undefined ? JSON.stringify(value, null, 2) : hexDump(base64));
  const cut = truncated || (base64 !== undefined && atob(base64).length > DUMP_BYTES_MAX);
  return [
    shown === "" ? empty("The body is empty.") : h("pre", {}, shown),
    cut && empty("This is only its start. `weir export` has all of it."),
  ];
}

/** Returns the repair that was chosen, if any. */
export async function inspect(place, sequence, mayManage) {
  const [message] = (await get("messages", { ...place, sequences: sequence, bodies: true })).messages;
  if (!message) throw new Error("that message has left");
  const header = facts([
    ["States", message.states.map((state) => stateBadge(state))],
    ["Deliveries", message.deliveryCount],
    ["Stored", time(message.storedAtMs)],
    ["Due", time(message.dueAtMs)],
    ["Expires", time(message.expiresAtMs)],
    ["Size", bytes(message.size)],
    ["Priority", message.priority],
    ["Persistent", message.durable ? "yes" : "no"],
    ["Message id", message.messageId],
    ["Correlation id", message.correlationId],
    ["Type", message.type],
    ["Unit of order", message.groupId],
    ["Reply to", message.replyTo],
    ["Content type", message.contentType],
    ["User id", message.userId],
  ]);
  const properties = Object.entries(message.properties).map(([name, value]) => [name, plain(value)]);
  const content = h(
    "div.message",
    {},
    h("div", {}, h("h3", {}, "Header"), header),
    h("div", {}, h("h3", {}, "Properties"), properties.length > 0 ? facts(properties) : empty("None.")),
    h("div.wide", {}, h("h3", {}, "Body"), bodyOf(message.body)),
  );
  const repairs = [
    ["Delete", "delete", "danger"],
    ["Move", "move", "plain"],
    ["Retry", "retry", "primary"],
  ];
  return open(`Message ${sequence}`, content, [["Close", "", "plain"], ...(mayManage ? repairs : [])]).result;
}
