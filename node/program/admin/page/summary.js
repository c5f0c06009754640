// @ts-check
/** What is read at a glance: what is wrong, the totals, and the bulletins. */
import { isWorking, latest, toneOf, troublesOf } from "./cluster.js";
import { copier, find, plain, setText, setTone, showLines, showList } from "./dom.js";
import * as format from "./format.js";
import { presentRates, sum } from "./throughput.js";

/** @typedef {import("./api.js").Status} Status */
/** @typedef {import("./dom.js").Tone} Tone */

/** @type {{text: string, tone: Tone}} */
const ALL_WELL = { text: "Every node is connected, and nothing is wrong.", tone: "good" };

const createBulletin = copier("#bulletin-row");

/**
 * What is no fault, since it occurs in a healthy cluster or was ordered, but is not to be overlooked.
 * @param {Status} status @returns {{text: string, tone: Tone}[]}
 */
function factsOf({ nodes, queues, processors, one_copy }) {
  /** @type {(names: string[], what: string, tone: Tone) => {text: string, tone: Tone}[]} */
  const fact = (names, what, tone) =>
    names.length === 0 ? [] : [{ text: `${format.names(names)} ${names.length === 1 ? "is" : "are"} ${what}.`, tone }];
  /** @type {(state: string) => string[]} */
  const idsIn = (state) =>
    nodes.filter((member) => member.state === state && troublesOf({ node: member.id }).length === 0).map(({ id }) => id);
  const full = queues.filter((queue) => queue.back_pressure && troublesOf({ queue: queue.name }).length === 0).map(({ name }) => name);
  const paused = processors.filter((processor) => processor.paused).map(({ name }) => name);
  return [
    ...fact(idsIn("disconnected"), "disconnected", "warn"),
    ...(one_copy === null || nodes.length === 1 ? [] : [{ text: `${one_copy.summary}.`, tone: /** @type {Tone} */ ("warn") }]),
    ...fact(full, "full", "warn"),
    ...fact(paused, "paused", "busy"),
    ...["connecting", "offloading", "offloaded"].flatMap((state) => fact(idsIn(state), state, "busy")),
  ];
}

/** @param {Status} status */
function showHealth(status) {
  const troubles = status.troubles.map((trouble) => ({ text: format.sentence(trouble.message), tone: toneOf([trouble]) }));
  const facts = factsOf(status);
  const { text: line, tone } = troubles.shift() ?? facts.shift() ?? ALL_WELL;
  const spoken = find("#health-spoken");

  setTone(find("#health"), tone);
  setText(find("#first-line"), line);
  showLines(find("#troubles"), troubles);
  setText(
    find("#remarks"),
    format.join(" ", ...facts.map(({ text }) => text), status.nodes.length === 1 && status.one_copy && `${status.one_copy.summary}.`),
  );
  // A screen reader is told of a new cause, and not of every second that it lasts.
  if (spoken.textContent?.replace(/ [\d,.]+ /g, "") !== line.replace(/ [\d,.]+ /g, "")) setText(spoken, line);
}

export function showSummary() {
  const { status } = latest;
  const { nodes } = status;

  document.title = plain(`${toneOf(status.troubles) === "bad" ? "(!) " : ""}flowring · ${status.node}`);
  setText(find("#viewpoint"), `As ${status.node} sees it, with flow version ${status.flow_version}`);
  showHealth(status);
  setText(find("#connected"), `${nodes.filter(isWorking).length} of ${nodes.length}`);
  setText(find("#put"), format.rate(sum(presentRates("put"))));
  setText(find("#put-bytes"), format.byteRate(sum(presentRates("put_bytes"))));
  setText(find("#acked"), format.rate(sum(presentRates("acked"))));
  setText(find("#acked-bytes"), format.byteRate(sum(presentRates("acked_bytes"))));
  setText(find("#queued"), format.count(sum(nodes.map((member) => member.queued))));
  setText(find("#queued-bytes"), format.bytes(sum(nodes.map((member) => member.queued_bytes))));
}

export function showBulletins() {
  const { bulletins } = latest.status;
  showList(find("#bulletins"), [...bulletins].reverse(), JSON.stringify, createBulletin, (row, bulletin) => {
    setText(find("time", row), format.time(new Date(bulletin.time)));
    setText(find(".name", row), bulletin.node);
    setText(find("p", row), bulletin.message);
  });
  setText(find("#bulletins-note"), bulletins.length === 0 ? "Nothing to report." : "");
}
