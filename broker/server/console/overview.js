// The first page: what needs attention, and how busy the broker is.

import { isFull, limitsOf, traffic } from "./charts.js";
import { destinationTable, isAtMaximum, quotaOf } from "./destinations.js";
import { badge, card, h, linkTo, show, table, tile } from "./dom.js";
import { bytes, counted, duration, number, time } from "./format.js";
import { ALL } from "./history.js";
import { toneOf } from "./services.js";

const ROWS = 8;
const DISK_LOW = 0.15;
/** A transaction manager that is alive ends a branch well within this time. */
const PREPARED_SECONDS_MAX = 30;

/** Each is `[tone, subject, text]`. */
function concerns(status) {
  const errorDestinations = new Set(status.destinations.flatMap((it) => [it.errorDestination, it.expiryDestination]));
  const ofDestination = (it) => {
    const { visible, paused, redelivery_count_exceeded: held } = it.states;
    const isIdle = visible > 0 && it.consumers === 0;
    const waiting = errorDestinations.has(it.address)
      ? counted(visible ?? 0, "failed message")
      : `${counted(visible ?? 0, "message")} and no consumer`;
    const all = [
      !it.discardsOldest && limitsOf(it, quotaOf(it, status)).some(isFull) && ["bad", "is full or nearly so"],
      held > 0 && ["bad", `holds ${counted(held, "message")} past the redelivery limit`],
      it.retained && ["warning", `is out of service, and keeps ${counted(it.stored.messages, "message")}`],
      paused > 0 && !it.retained && ["warning", `is paused with ${counted(paused, "message")}`],
      isIdle && ["warning", `has ${waiting}`],
      (it.armed.messages || it.armed.bytes) && ["warning", "is over its threshold, so producers are slowed"],
    ];
    return all.filter(Boolean).map(([tone, text]) => [tone, linkTo(it), text]);
  };
  const ofServices = (path) =>
    status[path]
      .filter((it) => ["bad", "warning"].includes(toneOf(it)) || it.degraded)
      .map((it) => [
        toneOf(it) === "bad" ? "bad" : "warning",
        h("a", { href: `#${path}` }, `${path.slice(0, -1)} ${it.id.name}`),
        `is ${it.degraded ? "degraded" : it.state}${it.message && `: ${it.message}`}`,
      ]);
  const ofSubscription = (it) => [
    "warning",
    linkTo({ address: it.address }),
    `keeps ${counted(it.messages, "message")} for ${it.clientId}, which no longer reads it`,
  ];
  const ofFullPattern = (it) => [
    "bad",
    h("a", { href: "#destinations" }, it.address),
    `has ${number(it.onDemand.maximum)} addresses in use, so a new one is refused`,
  ];
  const all = [
    status.store.lostStore && [
      "bad",
      "The broker",
      "came back without its store, so its earlier messages are not here",
    ],
    status.store.full && ["bad", "The disk", "is full, so sends are refused"],
    status.store.damagedFiles.length > 0 && [
      "bad",
      "The volume",
      `has damaged files: ${status.store.damagedFiles.join(", ")}`,
    ],
    status.branches.oldestPreparedAgeSeconds >= PREPARED_SECONDS_MAX && [
      "bad",
      h("a", { href: "#clients" }, "An XA branch"),
      `has been prepared for ${duration(1000 * status.branches.oldestPreparedAgeSeconds)}, and holds its messages`,
    ],
    ...ofServices("bridges"),
    ...ofServices("listeners"),
    ...status.retainedSubscriptions.map(ofSubscription),
    ...[...status.queuePatterns, ...status.destinations].filter(isAtMaximum).map(ofFullPattern),
    ...status.destinations.filter((it) => !it.temporary).flatMap(ofDestination),
  ];
  return all.filter(Boolean).sort(([a], [b]) => (b === "bad") - (a === "bad"));
}

function attention(status) {
  const all = concerns(status);
  const line = ([tone, subject, text]) => h(`li.${tone}`, {}, subject, ` ${text}`);
  const lines = all.length > 0 ? all.slice(0, ROWS).map(line) : h("li.good", {}, "Nothing needs attention.");
  return card(
    ["Needs attention", all.length > ROWS && h("small", {}, `${ROWS} of ${all.length}`)],
    h("ul.concerns", {}, lines),
  );
}

export function overviewPage(page) {
  const eventColumns = [
    ["Time", (it) => h("span.nowrap", {}, time(it.atMs))],
    ["Event", (it) => badge(it.reason, it.warning ? "warning" : "plain")],
    ["Of", (it) => it.resource?.name ?? "the broker"],
    ["Message", (it) => it.message],
  ];
  return (status) => {
    const { stored, store, destinations } = status;
    const sum = (figure) => destinations.reduce((total, it) => total + it[figure], 0);
    const deepest = destinations.toSorted((a, b) => b.stored.messages - a.stored.messages).slice(0, ROWS);
    const diskTone = (store.full && "bad") || (store.freeBytes < store.volumeBytes * DISK_LOW && "warning") || "plain";
    show(
      page,
      h(
        "div.tiles",
        {},
        tile(
          "Messages stored",
          number(stored.messages),
          `${bytes(stored.bytes)} in ${counted(destinations.length, "destination")}`,
        ),
        tile(
          "Connections",
          number(status.connections),
          `${counted(sum("producers"), "producer")}, ${counted(sum("consumers"), "consumer")}`,
        ),
        tile("Disk free", bytes(store.freeBytes), `of ${bytes(store.volumeBytes)}`, diskTone),
        tile("Message buffer", bytes(store.bufferUsedBytes), `of ${bytes(store.bufferBytes)}`),
      ),
      attention(status),
      traffic(ALL),
      card("Deepest destinations", destinationTable(deepest, status, "No queue or topic is declared.")),
      card(
        "Latest events",
        table(status.events.slice(-ROWS).reverse(), eventColumns, "None since the broker started."),
      ),
    );
  };
}
