// The message browser. It reads only when asked to, so that rows do not move under the pointer.

import { get } from "./api.js";
import { action } from "./dialogs.js";
import { button, empty, h, show, table } from "./dom.js";
import { bytes, STATES, sentence, stateBadge, time } from "./format.js";
import { inspect, plain } from "./message.js";
import { repair } from "./repairs.js";

const PAGE = 50;
const PROPERTIES_CHARACTERS_MAX = 300;

export class Browser {
  #selector = h("input.selector", {
    type: "search",
    "aria-label": "Selector",
    placeholder: "Selector, such as region = 'eu'",
    spellcheck: "false",
  });
  #state = h(
    "select",
    { "aria-label": "State", onchange: () => this.#search() },
    h("option", { value: "" }, "Any state"),
    STATES.map((state) => h("option", {}, state)),
  );
  #subscription = h("select", { "aria-label": "Subscription", hidden: true, onchange: () => this.#search() });
  #actions = h("div.actions");
  #results = h("div");
  /** What the rows were found by, which is not what has been typed since. */
  #filter = {};
  /** Where each page so far starts. */
  #pages = [0];
  #chosen = new Set();
  #page;
  #loads = 0;
  #mayManage = false;
  #addresses = [];

  constructor(place) {
    this.place = place;
    const onsubmit = (event) => {
      event.preventDefault();
      this.#search();
    };
    const form = h(
      "form.actions",
      { onsubmit },
      this.#selector,
      this.#state,
      this.#subscription,
      h("button.plain", {}, "Search"),
    );
    this.element = h(
      "section.card",
      { "aria-label": "Messages" },
      h("h2", {}, "Messages"),
      h("div.toolbar", {}, form, this.#actions),
      this.#results,
    );
  }

  update(mayManage, addresses, subscriptions) {
    [this.#mayManage, this.#addresses] = [mayManage, addresses];
    const option = ({ id, name }) => h("option", { value: `id:${id}` }, name);
    show(this.#subscription, h("option", { value: "" }, "All subscriptions"), subscriptions.map(option));
    this.#subscription.hidden = subscriptions.length === 0;
    if (this.#loads === 0) this.#load();
  }

  #search() {
    const given = (input) => input.value.trim() || undefined;
    this.#filter = {
      selector: given(this.#selector),
      state: given(this.#state),
      subscription: given(this.#subscription),
    };
    this.#turn([0]);
  }

  #turn(pages) {
    this.#pages = pages;
    this.#load();
  }

  async #load() {
    const load = ++this.#loads;
    this.#chosen.clear();
    show(this.#actions);
    const query = { ...this.place, ...this.#filter, after: this.#pages.at(-1), limit: PAGE };
    const page = await get("messages", query).catch((error) => ({ error }));
    if (load !== this.#loads) return;
    this.#page = page;
    if (page.error) show(this.#results, h("p.empty.failure", { role: "alert" }, sentence(page.error.message)));
    else this.#draw();
  }

  async #repair(name, sequences) {
    const filter = sequences ? { subscription: this.#filter.subscription, sequences } : this.#filter;
    await repair(name, { ...this.place, ...filter }, this.#addresses);
    await this.#load();
  }

  async #open(sequence) {
    const chosen = await inspect({ ...this.place, subscription: this.#filter.subscription }, sequence, this.#mayManage);
    if (chosen) await this.#repair(chosen, [sequence]);
  }

  #checkbox(label, sequences) {
    const onchange = ({ target }) => {
      for (const sequence of sequences) this.#chosen[target.checked ? "add" : "delete"](sequence);
      this.#draw();
    };
    const box = h("input", { type: "checkbox", "aria-label": label, onchange });
    box.checked = sequences.every((sequence) => this.#chosen.has(sequence));
    return box;
  }

  #draw() {
    const { messages, next } = this.#page;
    const filtered = this.#filter.selector || this.#filter.state;
    const properties = (message) =>
      Object.entries(message.properties)
        .map(([name, value]) => `${name}=${plain(value)}`)
        .join("  ");
    const columns = [
      [
        this.#checkbox(
          "Choose all",
          messages.map((it) => it.sequence),
        ),
        (it) => this.#checkbox(`Choose ${it.sequence}`, [it.sequence]),
      ],
      [
        "Message",
        (it) =>
          button(
            `#${it.sequence}`,
            action(() => this.#open(it.sequence)),
            "link",
          ),
      ],
      ["States", (it) => it.states.map((state) => stateBadge(state))],
      [">Deliveries", (it) => it.deliveryCount],
      [">Stored", (it) => time(it.storedAtMs)],
      [">Size", (it) => bytes(it.size)],
      ["Type", (it) => h("span.clip", {}, it.type)],
      ["Properties", (it) => h("code.clip", {}, properties(it).slice(0, PROPERTIES_CHARACTERS_MAX))],
    ];
    const pager = h(
      "div.actions.pager",
      {},
      button("Previous", () => this.#turn(this.#pages.slice(0, -1)), "plain", { disabled: this.#pages.length === 1 }),
      button("Next", () => this.#turn([...this.#pages, next]), "plain", { disabled: next === null }),
    );
    const rows =
      messages.length > 0
        ? table(messages, columns.slice(this.#mayManage ? 0 : 1))
        : empty(filtered ? "No message matches." : "No messages.");
    show(this.#results, rows, (next !== null || this.#pages.length > 1) && pager);

    const chosen = this.#chosen.size > 0 ? [...this.#chosen] : undefined;
    const scope = (chosen && `${chosen.length} chosen`) || (filtered ? "matching" : "all");
    const offer = (verb, tone) =>
      button(
        `${verb} ${scope}`,
        action(() => this.#repair(verb.toLowerCase(), chosen)),
        tone,
      );
    show(
      this.#actions,
      this.#mayManage &&
        messages.length > 0 && [offer("Retry", "plain"), offer("Move", "plain"), offer("Delete", "danger")],
    );
  }
}
