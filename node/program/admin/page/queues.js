// @ts-check
/** The table of queues, each with its share on every member. */
import { showButtons } from "./buttons.js";
import { latest, queuesInUse, toneOf, troublesOf } from "./cluster.js";
import { copier, find, setBar, setText, showList } from "./dom.js";
import * as format from "./format.js";
import { openListing } from "./listing.js";
import { moveOffer, purgeOffer } from "./queue-actions.js";

/** @typedef {import("./api.js").Queue} Queue */
/** @typedef {import("./api.js").Share} Share */
/** @typedef {import("./dom.js").Tone} Tone */

const NEARLY_FULL = 0.8;

const createRow = copier("#queue-row");
const createShare = copier("#share-row");

/** @param {Queue} queue @param {Share} share @returns {boolean} What nothing is meant to take from cannot stall. */
function isStalled(queue, share) {
  return share.stalled_s > 0 && latest.status.processors.some(({ from, paused }) => from === queue.name && !paused);
}

/** @param {Queue} queue @returns {{text: string, tone: Tone} | undefined} What is amiss with it, in a word or two. */
export function conditionOf(queue) {
  const troubles = troublesOf({ queue: queue.name });
  const tone = toneOf(troubles) ?? "warn";
  if (queue.nodes.some((share) => isStalled(queue, share)))
    return { text: queue.back_pressure ? "stalled and full" : "stalled", tone };
  if (queue.back_pressure) return { text: "full", tone };
  if (queue.failure_of.length > 0 && troubles.length > 0) return { text: "failures", tone };
  return queue.fullness >= NEARLY_FULL ? { text: "nearly full", tone: "warn" } : undefined;
}

/**
 * A share is red only on a node that is at fault. A sender fills up too, with what it cannot pass on.
 * @param {HTMLElement} row @param {Queue} queue @param {Share} share
 */
function showShare(row, queue, share) {
  const isHigh = share.fullness >= NEARLY_FULL;
  const isHeldUp = isHigh && 2 * share.outbound > share.queued;
  const isStuck = isStalled(queue, share) || (share.back_pressure && !isHeldUp);
  const fault = isStuck ? (toneOf(troublesOf({ node: share.id })) ?? "warn") : undefined;
  const tone = fault ?? (isHeldUp ? "idle" : isHigh ? "warn" : undefined);
  const fullness = isHeldUp ? "held up" : share.back_pressure ? "full" : `${Math.floor(share.fullness * 100)}%`;
  const note = format.join(
    ", ",
    isStalled(queue, share) && `nothing finished for ${format.duration(share.stalled_s)}`,
    isHeldUp && `${format.count(share.outbound)} bound for other nodes`,
  );

  setText(find(".member", row), share.id);
  setText(find(".depth", row), `${format.count(share.queued)} · ${fullness}`, tone);
  setBar(find(".bar", row), share.fullness, tone ?? "busy");
  setText(find("small", row), note, fault);
}

/** @param {HTMLElement} row @param {Queue} queue */
function showQueue(row, queue) {
  const { name } = queue;
  const countLimit = queue.max_count === null ? "" : `${format.count(queue.max_count)} or `;
  const condition = conditionOf(queue);
  const nothing = () => {};

  setText(find(".name", row), name);
  setText(find(".condition", row), condition?.text ?? "", condition?.tone);
  setText(
    find(".strategy", row),
    format.join(" · ", queue.strategy, queue.failure_of.length > 0 && `failures of ${format.names(queue.failure_of)}`),
  );
  setText(find(".limit", row), `up to ${countLimit}${format.bytes(queue.max_bytes)} a node`);
  setText(find(".count", row), format.count(queue.queued));
  setText(find(".bytes", row), format.bytes(queue.queued_bytes));
  setText(find(".age", row), queue.queued === 0 ? "–" : format.duration(queue.oldest_age_s));
  showList(
    find(".shares", row),
    queue.nodes,
    ({ id }) => id,
    createShare,
    (item, share) => showShare(item, queue, share),
  );
  showButtons(row, [
    { label: "List", subject: name, press: () => openListing(name) },
    moveOffer(name, nothing),
    purgeOffer(name, nothing),
  ]);
}

/** @param {number} hiddenCount @returns {string} */
function noteOn(hiddenCount) {
  const { flow_version, nodes, queues } = latest.status;
  if (queues.length === 0) return flow_version === 0 ? "There is no flow yet. Run flowring flow apply FILE." : "None.";
  const isWhole = queues.every((queue) => queue.nodes.length >= nodes.filter((member) => member.open_queues > 0).length);
  return format.join(
    " ",
    hiddenCount > 0 && `${hiddenCount === 1 ? "One failure queue is" : `${hiddenCount} failure queues are`} empty, and not shown.`,
    !isWhole && "Some nodes have not reported every queue. A node's own page has all of its shares.",
  );
}

export function showQueues() {
  const queues = queuesInUse();
  showList(find("#queues"), queues, (queue) => queue.name, createRow, showQueue);
  setText(find("#queues-note"), noteOn(latest.status.queues.length - queues.length));
}
