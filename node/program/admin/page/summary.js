// @ts-check
/** What is read at a glance: one sentence on the cluster's health, the totals, ZooKeeper, and the bulletins. */
import { copier, find, setText, showList } from "./dom.js";
import * as format from "./format.js";
import { isOutOfReach } from "./nodes.js";
import { presentRates, sum } from "./throughput.js";
import { showEnsemble } from "./zookeeper.js";

/** @typedef {import("./api.js").Bulletin} Bulletin */
/** @typedef {import("./api.js").Member} Member */
/** @typedef {import("./api.js").Status & {zookeeper?: ?import("./zookeeper.js").Ensemble}} Status */
/** @typedef {{text: string, tone: import("./dom.js").Tone}} Finding */

const createBulletin = copier("#bulletin-row");

/** @param {Status} status @returns {Finding[]} The gravest first, and never none. */
function findingsOn({ trouble, one_copy, nodes, queues, zookeeper }) {
  /** @type {(state: Member["state"]) => string[]} */
  const idsIn = (state) => nodes.filter((member) => member.state === state).map((member) => member.id);
  /** @type {(names: string[], what: string, tone: Finding["tone"]) => Finding[]} */
  const finding = (names, what, tone) =>
    names.length === 0 ? [] : [{ text: `${format.names(names)} ${names.length === 1 ? "is" : "are"} ${what}.`, tone }];

  /** @type {Finding[]} */
  const troubles = trouble === null ? [] : [{ text: `Trouble: ${trouble}.`, tone: "bad" }];
  /** @type {(state: string, tone: Finding["tone"]) => Finding[]} */
  const ensemble = (state, tone) => (zookeeper?.state === state ? [{ text: `${zookeeper.summary}.`, tone }] : []);
  /** @type {Finding[]} */
  const oneCopy = one_copy === null ? [] : [{ text: `${one_copy.summary}.`, tone: "warn" }];
  const isAlone = nodes.length === 1; // Then one copy is no fault.
  const findings = [
    ...troubles,
    ...ensemble("halted", "bad"),
    ...finding(idsIn("disconnected"), "disconnected", "bad"),
    ...(isAlone ? [] : oneCopy),
    ...ensemble("degraded", "warn"),
    ...finding(nodes.filter(isOutOfReach).map((member) => member.id), "out of reach", "warn"),
    ...finding(queues.filter((queue) => queue.back_pressure).map((queue) => queue.name), "applying back pressure", "warn"),
    ...finding(idsIn("connecting"), "connecting", "warn"),
    ...finding(idsIn("offloading"), "offloading", "busy"),
    ...finding(idsIn("offloaded"), "offloaded", "busy"),
  ];
  if (findings.length === 0) findings.push({ text: "Every node is connected, and no queue is full.", tone: "good" });
  return isAlone ? [...findings, ...oneCopy] : findings;
}

/** @param {Status} status */
export function showSummary(status) {
  const { nodes } = status;
  const findings = findingsOn(status);

  document.title = `${findings[0].tone === "bad" ? "(!) " : ""}flowring · ${status.node}`;
  setText(find("#viewpoint"), `As ${status.node} sees it, with flow version ${status.flow_version}`);
  setText(find("#health"), findings.map(({ text }) => text).join(" "), findings[0].tone);
  showEnsemble(status.zookeeper ?? null);
  setText(find("#connected"), `${nodes.filter((member) => member.state === "connected").length} of ${nodes.length}`);
  setText(find("#put"), format.rate(sum(presentRates("put"))));
  setText(find("#put-bytes"), format.byteRate(sum(presentRates("put_bytes"))));
  setText(find("#acked"), format.rate(sum(presentRates("acked"))));
  setText(find("#acked-bytes"), format.byteRate(sum(presentRates("acked_bytes"))));
  setText(find("#queued"), format.count(sum(nodes.map((member) => member.queued))));
  setText(find("#queued-bytes"), format.bytes(sum(nodes.map((member) => member.queued_bytes))));
}

/** @param {Bulletin[]} bulletins Oldest first. */
export function showBulletins(bulletins) {
  showList(find("#bulletins"), [...bulletins].reverse(), JSON.stringify, createBulletin, (row, bulletin) => {
    setText(find("time", row), format.time(new Date(bulletin.time)));
    setText(find(".name", row), bulletin.node);
    setText(find("p", row), bulletin.message);
  });
  setText(find("#bulletins-note"), bulletins.length === 0 ? "Nothing to report." : "");
}
