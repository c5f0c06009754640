// @ts-check
/** The table of processors, each with its state on every member. */
import { actOnProcessor, reasonOf } from "./api.js";
import { notify, showButtons } from "./buttons.js";
import { latest, toneOf, troublesOf } from "./cluster.js";
import { copier, find, setText, showList } from "./dom.js";
import * as format from "./format.js";

/** @typedef {import("./api.js").Instance} Instance */
/** @typedef {import("./api.js").Processor} Processor */
/** @typedef {import("./dom.js").Tone} Tone */

/** @type {Record<Processor["state"], Tone>} */
const TONES = { standby: "idle", running: "good", paused: "busy", finished: "idle", failing: "warn", hung: "bad" };

const createRow = copier("#processor-row");
const createInstance = copier("#instance-row");

/**
 * One that runs, and that the cluster names in a trouble with the queue that it takes from, finishes nothing.
 * @param {Processor} processor @param {Instance} [instance] Without it, of the processor as a whole.
 * @returns {{state: string, tone: Tone, isAmiss: boolean}}
 */
export function healthOf(processor, instance) {
  const { state } = instance ?? processor;
  const troubles = troublesOf({ processor: processor.name, node: instance?.id }).filter(
    ({ node, queue }) => node !== null && queue === processor.from,
  );
  const tone = toneOf(troubles) ?? TONES[state];
  return { state: state === "running" && troubles.length > 0 ? "stalled" : state, tone, isAmiss: tone === "warn" || tone === "bad" };
}

/** @param {Processor} processor @returns {string} */
export function kindOf({ type, run_on }) {
  return run_on === "primary" ? `${type} · primary` : type;
}

/** @param {HTMLElement} row @param {Processor} processor @param {Instance} instance */
function showInstance(row, processor, instance) {
  const { state, tone } = healthOf(processor, instance);

  setText(find(".member", row), instance.id);
  setText(find(".work", row), instance.trouble_s > 0 ? `${state} for ${format.duration(instance.trouble_s)}` : state, tone);
  setText(find(".depth", row), state === "running" || instance.rate > 0 ? format.rate(instance.rate) : "");
}

/** @param {HTMLElement} row @param {Processor} processor */
function showError(row, processor) {
  const failed = processor.nodes.filter((instance) => instance.last_error !== null);
  const last = failed.sort((one, other) => Date.parse(other.last_error_time ?? "") - Date.parse(one.last_error_time ?? "")).at(0);
  const time = last?.last_error_time && format.time(new Date(last.last_error_time));

  find(".error", row).classList.toggle("none", last === undefined);
  setText(find(".error span", row), last?.last_error ?? "–", processor.state === "failing" ? healthOf(processor).tone : undefined);
  setText(
    find(".error small", row),
    format.join(" · ", time, last?.id, processor.set_aside > 0 && `${format.count(processor.set_aside)} set aside`),
  );
}

/** @param {string} name @param {"pause" | "resume"} action */
function steer(name, action) {
  notify("Asking the cluster…");
  actOnProcessor(name, action).then(
    ({ message }) => notify(format.sentence(message)),
    (error) => notify(format.sentence(`Cannot ${action} ${name}: ${reasonOf(error)}`)),
  );
}

/** @param {HTMLElement} row @param {Processor} processor */
function showProcessor(row, processor) {
  const { name, paused } = processor;
  const { state, tone } = healthOf(processor);

  row.dataset.name = name;
  setText(find(".name", row), name);
  setText(find(".state", row), state, tone);
  setText(find(".kind", row), kindOf(processor));
  setText(find(".rate", row), format.rate(processor.rate));
  setText(find(".count", row), `${format.count(processor.count)} in all`);
  showList(
    find(".shares", row),
    processor.nodes,
    ({ id }) => id,
    createInstance,
    (item, instance) => showInstance(item, processor, instance),
  );
  showError(row, processor);
  showButtons(row, [{ label: paused ? "Resume" : "Pause", subject: name, press: () => steer(name, paused ? "resume" : "pause") }]);
}

/** @param {string} name */
export function goToProcessor(name) {
  const row = [...find("#processors").querySelectorAll("tr")].find((each) => each.dataset.name === name);
  row?.scrollIntoView({ block: "center" });
  row?.focus();
}

export function showProcessors() {
  const { processors } = latest.status;
  find("#processors-card").hidden = processors.length === 0;
  showList(find("#processors"), processors, ({ name }) => name, createRow, showProcessor);
}
