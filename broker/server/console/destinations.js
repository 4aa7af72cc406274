// The list of queues and topics.

import { gauge, limitsOf } from "./charts.js";
import { badge, h, linkTo, show, table } from "./dom.js";
import { number, oldest, short, stateBadges } from "./format.js";
import { rate } from "./history.js";

export const quotaOf = (destination, status) => status.quotas.find((quota) => quota.id.uid === destination.quota);

export function kindBadges({ kind, retained, temporary, armed }) {
  return [
    kind === "Topic" && badge("topic"),
    temporary && badge("temporary"),
    retained && badge("retained", "warning"),
    (armed.messages || armed.bytes) && badge("threshold armed", "warning"),
  ];
}

export function destinationTable(destinations, status, whenEmpty) {
  const perSecond = (it, name) => (it.retained ? "–" : short(rate(it.address, name)));
  const fullest = (it) => limitsOf(it, quotaOf(it, status)).slice(0, 1).map(gauge)[0] ?? h("small", {}, "no limit");
  const columns = [
    ["Address", (it) => [linkTo(it), " ", kindBadges(it)]],
    [">Messages", (it) => h("b", {}, number(it.stored.messages))],
    ["Nearest limit", fullest],
    ["States", (it) => stateBadges(it.states)],
    [">Oldest", oldest],
    [">Consumers", (it) => number(it.consumers)],
    [">In /s", (it) => perSecond(it, "arrived")],
    [">Out /s", (it) => perSecond(it, "left")],
  ];
  return table(destinations, columns, whenEmpty);
}

export function destinationsPage(page) {
  let latest;
  const rows = h("section.card");
  const draw = () => {
    const wanted = latest.destinations.filter((it) => it.address.toLowerCase().includes(search.value.toLowerCase()));
    wanted.sort((a, b) => a.temporary - b.temporary || a.address.localeCompare(b.address));
    show(rows, destinationTable(wanted, latest, "No queue or topic matches."));
  };
  const search = h("input", {
    type: "search",
    placeholder: "Find an address",
    "aria-label": "Find an address",
    oninput: draw,
  });
  page.append(h("div.heading", {}, h("h1", {}, "Destinations"), search), rows);
  return (status) => {
    latest = status;
    draw();
  };
}
