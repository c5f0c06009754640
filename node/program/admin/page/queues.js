// @ts-check
/** The table of queues, each with its share on every member. */
import { copier, find, setText, showList } from "./dom.js";
import * as format from "./format.js";

/** @typedef {import("./api.js").Queue} Queue */
/** @typedef {import("./api.js").Share} Share */
/** @typedef {import("./api.js").Status} Status */

const NEARLY_FULL = 0.8;

const createRow = copier("#queue-row");
const createShare = copier("#share-row");

/** @param {HTMLElement} row @param {Share} share */
function showShare(row, share) {
  /** @type {HTMLMeterElement} */
  const meter = find("meter", row);
  const fullness = share.back_pressure ? "full" : `${Math.floor(share.fullness * 100)}%`;

  setText(find(".member", row), share.id);
  setText(find(".depth", row), `${format.count(share.queued)} · ${fullness}`, share.back_pressure ? "bad" : undefined);
  meter.value = share.fullness;
  meter.setAttribute("aria-label", `How full it is on ${share.id}`);
  row.title = `${format.bytes(share.queued_bytes)}, with ${format.flowfiles(share.outbound)} outbound`;
}

/** @param {HTMLElement} row @param {Queue} queue */
function showQueue(row, queue) {
  const countLimit = queue.max_count === null ? "" : `${format.count(queue.max_count)} or `;
  const pressure = find(".pressure", row);

  setText(find(".name", row), queue.name);
  setText(find(".limit", row), `up to ${countLimit}${format.bytes(queue.max_bytes)} a node`);
  setText(find(".strategy", row), queue.strategy);
  setText(find(".count", row), format.count(queue.queued));
  setText(find(".bytes", row), format.bytes(queue.queued_bytes));
  if (queue.back_pressure) setText(pressure, "applied", "bad");
  else if (queue.fullness >= NEARLY_FULL) setText(pressure, "near", "warn");
  else setText(pressure, "none", "idle");
  showList(find(".shares", row), queue.nodes, (share) => share.id, createShare, showShare);
}

/** @param {Status} status @returns {string} */
function noteOn({ flow_version, nodes, queues }) {
  if (queues.length === 0) return flow_version === 0 ? "There is no flow yet. Run flowring flow apply FILE." : "None.";
  const isWhole = queues.every((queue) => queue.nodes.length >= nodes.filter((member) => member.open_queues > 0).length);
  return isWhole ? "" : "Some nodes have not reported every queue. A node's own page has all of its shares.";
}

/** @param {Status} status */
export function showQueues(status) {
  showList(find("#queues"), status.queues, (queue) => queue.name, createRow, showQueue);
  setText(find("#queues-note"), noteOn(status));
}
