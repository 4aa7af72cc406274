// The list of queues and topics.

import { gauge, limitsOf } from "./charts.js";
import { badge, card, h, linkTo, show, table } from "./dom.js";
import { number, oldest, short, stateBadges } from "./format.js";
import { rate } from "./history.js";

export const quotaOf = (destination, status) => status.quotas.find((quota) => quota.id.uid === destination.quota);

export function kindBadges({ address, addressPattern, kind, retained, temporary, armed }) {
  return [
    kind === "Topic" && badge("topic"),
    addressPattern && badge(addressPattern === address ? "pattern" : "on demand"),
    temporary && badge("temporary"),
    retained && badge("retained", "warning"),
    (armed.messages || armed.bytes) && badge("threshold armed", "warning"),
  ];
}

const aliasesOf = ({ aliases }) => h("div", {}, h("small.clip", {}, `also ${aliases.join(", ")}`));

export const isAtMaximum = ({ onDemand }) => onDemand && onDemand.addresses >= onDemand.maximum;

/** A pattern of queues holds nothing itself, so it has a row and no page. */
function patternTable(patterns) {
  const queues = ({ onDemand }) => `${number(onDemand.addresses)} of ${number(onDemand.maximum)}`;
  return table(patterns, [
    ["Pattern", (it) => [h("code", {}, it.address), " ", isAtMaximum(it) && badge("at its maximum", "bad")]],
    [">Queues", queues],
    [">Messages", (it) => number(it.stored.messages)],
    [">Consumers", (it) => number(it.consumers)],
  ]);
}

export function destinationTable(destinations, status, whenEmpty) {
  const perSecond = (it, name) => (it.retained ? "–" : short(rate(it.address, name)));
  const fullest = (it) => limitsOf(it, quotaOf(it, status)).slice(0, 1).map(gauge)[0] ?? h("small", {}, "no limit");
  const columns = [
    ["Address", (it) => [linkTo(it), " ", kindBadges(it), it.aliases.length > 0 && aliasesOf(it)]],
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
  const [rows, patterns] = [h("section.card"), h("div.stack")];
  const isWanted = ({ address, aliases }) =>
    [address, ...aliases].some((name) => name.toLowerCase().includes(search.value.toLowerCase()));
  const draw = () => {
    const [wanted, wantedPatterns] = [latest.destinations.filter(isWanted), latest.queuePatterns.filter(isWanted)];
    show(patterns, wantedPatterns.length > 0 && card("Queues made on demand", patternTable(wantedPatterns)));
    wanted.sort((a, b) => a.temporary - b.temporary || a.address.localeCompare(b.address));
    show(rows, destinationTable(wanted, latest, "No queue or topic matches."));
  };
  const search = h("input", {
    type: "search",
    placeholder: "Find an address",
    "aria-label": "Find an address",
    oninput: draw,
  });
  page.append(h("div.heading", {}, h("h1", {}, "Destinations"), search), rows, patterns);
  return (status) => {
    latest = status;
    draw();
  };
}
