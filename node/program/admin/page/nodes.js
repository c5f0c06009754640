// @ts-check
/** The table of members. */
import { showButtons } from "./buttons.js";
import { isGone, isWorking, latest, toneOf, troublesOf } from "./cluster.js";
import { copier, find, setColour, setText, showList } from "./dom.js";
import * as format from "./format.js";
import { noteOffloads, offersFor, offloadProgress } from "./node-actions.js";

/** @typedef {import("./api.js").Member} Member */
/** @typedef {import("./dom.js").Tone} Tone */

/** @type {Record<Member["state"], Tone>} */
const TONES = { connecting: "warn", connected: "good", disconnected: "bad", offloading: "busy", offloaded: "idle" };

/** @type {Record<Member["copy_state"], Tone>} */
const COPY_TONES = { off: "idle", missing: "warn", filling: "busy", whole: "good", "taking-over": "busy", "taken-over": "idle" };

const createRow = copier("#node-row");

/** @param {Member} member @returns {string} Such as "shm to b, c · tcp with TLS to d". */
function linksOf(member) {
  /** @type {Map<string, Set<string>>} */
  const peers = new Map();
  for (const { link, encrypted, peer } of member.links.filter((each) => each.link !== null)) {
    const kind = encrypted ? `${link} with TLS` : String(link);
    peers.set(kind, (peers.get(kind) ?? new Set()).add(peer));
  }
  return [...peers].map(([kind, ids]) => `${kind} to ${[...ids].join(", ")}`).join(" · ");
}

/** @param {Member} member @returns {string} */
function noteOn(member) {
  const refused = member.links.find((link) => link.refusal !== null);
  const stranded = member.stranded > 0 && `${format.flowfiles(member.stranded)} stranded`;
  return format.join(
    "; ",
    isGone(member) && `it stopped answering while ${member.state}`,
    member.state === "connecting" && !member.in_touch && "it has yet to answer",
    refused !== undefined && `it cannot link to ${refused.peer}: ${refused.refusal}`,
    member.note,
    member.trouble,
    member.queued_is_known ? stranded : "what it holds is unknown",
  );
}

/**
 * Some are always on their way to a node that works, so they are told only of one that does not.
 * @param {Member} member @returns {string}
 */
function heldFor(member) {
  if (isWorking(member) && troublesOf({ node: member.id }).length === 0) return "";
  return format.join(
    "; ",
    member.in_doubt > 0 && `${format.flowfiles(member.in_doubt)} in doubt: sent to it, and not acknowledged`,
    member.awaiting > 0 && `${format.flowfiles(member.awaiting)} waiting for it on other nodes`,
  );
}

/** @param {HTMLElement} row @param {Member} member */
function showState(row, member) {
  const troubles = isWorking(member) ? troublesOf({ node: member.id }) : [];
  const fraction = offloadProgress(member);
  /** @type {HTMLProgressElement} */
  const progress = find("progress", row);

  if (isGone(member)) setText(find(".state", row), "out of touch", "bad");
  else setText(find(".state", row), member.state, toneOf(troubles) ?? TONES[member.state]);
  setText(find(".fault", row), troubles[0]?.message ?? "", toneOf(troubles));
  setText(find(".note", row), noteOn(member));
  setText(find(".doubt", row), heldFor(member), "warn");
  progress.hidden = fraction === undefined;
  progress.value = fraction ?? 0;
}

/** @param {Member} member @returns {string} */
function rolesOf(member) {
  return format.join(", ", member.primary && "primary", member.coordinator && "coordinator", member.send_only && "send-only") || "–";
}

/** @param {Member[]} members @returns {boolean} */
function hasCopies(members) {
  return members.some((member) => member.copy_state !== "off");
}

/** @param {HTMLElement} row @param {Member} member @param {Member[]} members */
function showCopy(row, member, members) {
  find(".copy", row).hidden = !hasCopies(members);
  setText(find(".copy-state", row), member.copy_state, members.length > 1 ? COPY_TONES[member.copy_state] : "idle");
  setText(find(".buddy", row), member.buddy === null ? "" : `on ${member.buddy}`);
  setText(find(".copy-note", row), member.copy_note ?? "");
}

/** @param {HTMLElement} row @param {Member} member @param {number} index @param {Member[]} members */
function showMember(row, member, index, members) {
  const zone = member.zone !== null && hasCopies(members) && `zone ${member.zone}`;
  const ageMs = member.heartbeat_age_ms;

  setColour(row, index);
  setText(find(".name", row), member.id);
  setText(find(".address", row), format.join(" · ", member.address, member.version, zone));
  setText(find(".links", row), linksOf(member));
  setText(find(".roles", row), rolesOf(member));
  setText(find(".heartbeat", row), ageMs === null ? "not heard" : format.age(ageMs));
  setText(find(".count", row), member.queued_is_known ? format.count(member.queued) : "?");
  setText(find(".bytes", row), member.queued_is_known ? format.bytes(member.queued_bytes) : "?");
  showState(row, member);
  showCopy(row, member, members);
  showButtons(row, offersFor(member));
}

export function showNodes() {
  const members = latest.status.nodes;
  noteOffloads(members);
  showList(
    find("#nodes"),
    members,
    (member) => member.id,
    createRow,
    (row, member, index) => showMember(row, member, index, members),
  );
  find("#copy-heading").hidden = !hasCopies(members);
}
