// Building blocks. A string only ever becomes a text node, so nothing that a client sent can become markup.

const ROWS_MAX = 500;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined && value !== null) element.setAttribute(name, value);
  }
  element.append(...nodes(children));
  return element;
}

function nodes(children) {
  return children.flat(Infinity).filter((child) => child !== false && child !== undefined && child !== null);
}

/** `h("td.number", {title: "..."}, "text", child)`. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), { class: classes.join(" ") || undefined, ...attributes }, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Shows new content, and keeps every node that is the same, so that focus and selected text outlive a refresh. */
export function show(parent, ...children) {
  const wanted = nodes(children).map((child) => (child instanceof Node ? child : new Text(child)));
  wanted.forEach((next, at) => {
    const current = parent.childNodes[at];
    if (!current) parent.append(next);
    else if (current === next) return;
    else if (current.nodeName !== next.nodeName) current.replaceWith(next);
    else if (current instanceof Text) current.data === next.data || current.replaceWith(next);
    else update(current, next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(current, next) {
  if (!current.cloneNode().isEqualNode(next.cloneNode())) {
    current.replaceWith(next);
    return;
  }
  current.onclick = next.onclick;
  current.onchange = next.onchange;
  if (current instanceof HTMLInputElement) current.checked = next.checked;
  show(current, ...next.childNodes);
}

export function card(title, ...content) {
  return h("section.card", {}, title && h("h2", {}, title), content);
}

export function empty(text) {
  return h("p.empty", {}, text);
}

export function badge(text, tone = "plain") {
  return h(`span.badge.${tone}`, {}, text);
}

export function button(label, onclick, tone = "plain", attributes = {}) {
  return h(`button.${tone}`, { type: "button", onclick, ...attributes }, label);
}

export function tile(label, value, detail, tone = "plain") {
  return h(`div.tile.${tone}`, {}, h("span", {}, label), h("strong", {}, value), h("small", {}, detail));
}

/** Columns are `[title, cell]`. A title that starts with `>` is that of a column of figures. */
export function table(items, columns, whenEmpty) {
  if (items.length === 0) return empty(whenEmpty);
  const isFigure = (title) => typeof title === "string" && title.startsWith(">");
  const kind = (title) => (isFigure(title) ? ".figure" : "");
  const head = columns.map(([title]) => h(`th${kind(title)}`, {}, isFigure(title) ? title.slice(1) : title));
  const row = (item) => columns.map(([title, cell]) => h(`td${kind(title)}`, {}, cell(item)));
  const rows = items.slice(0, ROWS_MAX).map((item) => h("tr", {}, row(item)));
  return [
    h("div.scroll", {}, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows))),
    items.length > ROWS_MAX && empty(`These are the first ${ROWS_MAX} of ${items.length}.`),
  ];
}

/** Pairs of a name and a value, less those that have none. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value !== undefined && value !== null && value !== false);
  const pair = ([name, value]) => [h("dt", {}, name), h("dd", {}, value)];
  return h("dl", {}, given.map(pair));
}

/** The link to a destination's page. */
export function linkTo({ address, retained, id, kind }) {
  const query = retained ? { address, retained, namespace: id.namespace, kind } : { address };
  return h("a", { href: `#destination?${new URLSearchParams(query)}` }, address);
}
