// Retrying, moving and deleting messages, a step at a time.

import { get, post } from "./api.js";
import { ask, open, toast } from "./dialogs.js";
import { h } from "./dom.js";
import { counted, number } from "./format.js";

const STEP = 5000;

const REPAIRS = {
  retry: {
    verb: "Retry",
    done: "Retried",
    tone: "primary",
    effect: "Held messages start afresh, and redirected ones go back where they came from.",
    skipped: "not failed, in use, or with nowhere to go back to",
  },
  move: {
    verb: "Move",
    done: "Moved",
    tone: "primary",
    effect: "Each moves atomically, whatever the target's limits.",
    skipped: "in use, or wanted by no subscription of the target",
  },
  delete: {
    verb: "Delete",
    done: "Deleted",
    tone: "danger",
    effect: "This cannot be undone. Messages that a consumer holds are left alone.",
    skipped: "in use",
  },
};

/** Asks first, with the count. Messages that arrive after the count are left out. */
export async function repair(name, selection, addresses) {
  const { verb, done, tone, effect, skipped } = REPAIRS[name];
  const { count, until } = await get("messages/count", selection);
  if (count === 0) return toast("No message matches.", "plain");
  const options = addresses.filter((address) => selection.retained || address !== selection.address);
  const option = (value) => h("option", { value }, value);
  const target = name === "move" ? h("select", {}, options.map(option)) : null;
  const content = [h("p", {}, effect), target && h("label", {}, "To", target)];
  if (!(await ask(`${verb} ${counted(count, "message")} of ${selection.address}?`, content, verb, tone))) return;

  const bar = h("progress", { max: count, value: 0 });
  const { dialog } = open(`${verb} ${counted(count, "message")}`, bar, [["Stop", "", "plain"]]);
  const total = { done: 0, skipped: 0 };
  try {
    for (let after = 0; after !== null && dialog.open; ) {
      const step = await post(`messages/${name}`, {
        ...selection,
        all: true,
        target: target?.value,
        after,
        until,
        limit: STEP,
      });
      total.done += step.done;
      total.skipped += step.skipped;
      bar.value = total.done + total.skipped;
      after = step.next;
    }
  } finally {
    dialog.close();
  }
  const left = total.skipped > 0 ? ` Left ${number(total.skipped)}: ${skipped}.` : "";
  toast(`${done} ${counted(total.done, "message")}.${left}`, left ? "warning" : "good");
}
