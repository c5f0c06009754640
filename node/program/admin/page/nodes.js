// @ts-check
/** The table of members. */
import { actionsFor, confirmAction, noteOffloads, showOffload } from "./actions.js";
import { copier, find, setColour, setText, showList } from "./dom.js";
import * as format from "./format.js";

/** @typedef {import("./api.js").Member} Member */
/** @typedef {import("./dom.js").Tone} Tone */

/** @type {Record<Member["state"], Tone>} */
const TONES = { connecting: "warn", connected: "good", disconnected: "bad", offloading: "busy", offloaded: "idle" };

/** @type {Record<Member["copy_state"], Tone>} */
const COPY_TONES = { off: "idle", missing: "warn", filling: "busy", whole: "good", "taking-over": "busy", "taken-over": "idle" };

const createRow = copier("#node-row");

/**
 * A link breaks as soon as a node dies, but the coordinator waits out its heartbeats.
 * @param {Member} member @returns {boolean}
 */
export function isOutOfReach(member) {
  return member.state === "connected" && !member.reachable && !member.send_only;
}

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
  if (refused !== undefined) return `it cannot link to ${refused.peer}: ${refused.refusal}`;
  if (isOutOfReach(member)) return "the node that serves this page has no link to it";
  const stranded = member.stranded > 0 ? `${format.flowfiles(member.stranded)} stranded` : null;
  return [member.note, member.trouble, member.queued_is_known ? stranded : "what it holds is unknown"].filter(Boolean).join("; ");
}

/** @param {Member} member @returns {string} */
function rolesOf(member) {
  const roles = [member.primary && "primary", member.coordinator && "coordinator", member.send_only && "send-only"];
  return roles.filter(Boolean).join(", ") || "–";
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

/**
 * A button that does not apply stays focusable, so that a change of state never takes the focus away.
 * @param {HTMLElement} row @param {Member} member @param {Member[]} members
 */
function showButtons(row, member, members) {
  const buttons = row.querySelectorAll("button");
  actionsFor(member, members).forEach((action, index) => {
    const button = buttons[index];
    setText(button, action.label);
    button.setAttribute("aria-label", `${action.label} ${member.id}`);
    button.setAttribute("aria-disabled", String(action.obstacle !== undefined));
    button.title = action.obstacle ?? "";
    button.onclick = () => action.obstacle === undefined && confirmAction(action, member);
  });
}

/** @param {HTMLElement} row @param {Member} member @param {number} index @param {Member[]} members */
function showMember(row, member, index, members) {
  const zone = member.zone !== null && hasCopies(members) && `zone ${member.zone}`;
  const ageMs = member.heartbeat_age_ms;
  /** @type {HTMLProgressElement} */
  const progress = find("progress", row);

  setColour(row, index);
  setText(find(".name", row), member.id);
  setText(find(".address", row), [member.address, member.version, zone].filter(Boolean).join(" · "));
  setText(find(".links", row), linksOf(member));
  setText(find(".state", row), member.state, isOutOfReach(member) ? "warn" : TONES[member.state]);
  setText(find(".note", row), noteOn(member));
  setText(find(".roles", row), rolesOf(member));
  setText(find(".heartbeat", row), ageMs === null ? "not heard" : format.age(ageMs));
  setText(find(".count", row), member.queued_is_known ? format.count(member.queued) : "?");
  setText(find(".bytes", row), member.queued_is_known ? format.bytes(member.queued_bytes) : "?");
  progress.hidden = member.state !== "offloading";
  showOffload(progress, member);
  showCopy(row, member, members);
  showButtons(row, member, members);
}

/** @param {Member[]} members */
export function showNodes(members) {
  const focused = document.activeElement;
  noteOffloads(members);
  showList(find("#nodes"), members, (member) => member.id, createRow, (row, member, index) => showMember(row, member, index, members));
  find("#copy-heading").hidden = !hasCopies(members);
  if (focused?.isConnected === false) find("#nodes-heading").focus();
}
