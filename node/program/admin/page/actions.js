// @ts-check
/** What an operator can do to a member, and the dialog that confirms it and then follows it to its end. */
import { Refusal, act } from "./api.js";
import { find, setText } from "./dom.js";
import * as format from "./format.js";
import { lossOf } from "./zookeeper.js";

/** @typedef {import("./api.js").Member} Member */

/**
 * @typedef {object} Action
 * @property {string} label In lower case, it is the API's name for it.
 * @property {string} effect
 * @property {string} [obstacle] Why it cannot be done now.
 * @property {string} [waiver] What the operator must agree to, for an action that has to be forced.
 * @property {{through: Member["state"], to: Member["state"] | "removed"}} [course] If it goes on after the answer.
 */

/** @type {Action["course"]} A forced removal waits for the takeover of a second copy, where there can be one. */
const REMOVAL = { through: "offloading", to: "removed" };

/** @type {Action} */
const DISCONNECT = {
  label: "Disconnect",
  effect: "It keeps its flowfiles, stops its processors and gets no more. It stays out, across restarts, until you connect it.",
};

/** @type {Action} */
const CONNECT = {
  label: "Connect",
  effect: "It rejoins, is brought to the current flow, and takes its share again.",
  course: { through: "connecting", to: "connected" },
};

/** @param {Member} member @returns {string} */
function heldBy(member) {
  return member.queued_is_known ? `the ${format.flowfiles(member.queued)} that it held when last heard` : "an unknown number of flowfiles";
}

/**
 * In doubt it says no, so that the operator is warned of stranding rather than surprised by it.
 * @param {Member} member @param {Member[]} members @returns {boolean}
 */
function canBeTakenOver(member, members) {
  const others = members.filter((other) => other !== member && other.state === "connected" && (other.reachable || other.send_only));
  return (
    (member.copy_state === "whole" || member.copy_state === "taking-over") &&
    others.some((other) => other.id === member.buddy) &&
    others.some((other) => !other.send_only)
  );
}

/** @param {Member} member @returns {string} */
function takeoverOf(member) {
  return `${member.buddy} takes its second copy over, and moves ${heldBy(member)} to the other nodes`;
}

/** @param {Member} member @returns {string} */
function effectOfOffload(member) {
  if (member.copies === 2 && (member.state === "disconnected" || (!member.reachable && !member.send_only)))
    return `If it is not running, ${takeoverOf(member)}. That cannot be interrupted. If it runs, it moves them itself.`;
  return `It stops its processors and moves what it holds, now ${format.flowfiles(member.queued)}, to the other nodes. To interrupt that, disconnect it.`;
}

/** @param {Member} member @returns {Action} */
function offload(member) {
  return {
    label: "Offload",
    effect: effectOfOffload(member),
    obstacle: member.state.startsWith("offload") ? `It is already ${member.state}` : undefined,
    course: { through: "offloading", to: "offloaded" },
  };
}

/** @param {Member} member @param {Member[]} members @returns {Action} */
function remove(member, members) {
  const loss = lossOf(member.id);
  if (member.state === "offloaded")
    return {
      label: "Remove",
      effect: `It holds nothing. The cluster forgets it, and its process ends, so it no longer serves this page.${loss.text}`,
      waiver: loss.halts ? "Halt ZooKeeper, and with it elections and primary-only sources." : undefined,
    };
  const obstacle = member.state === "connected" ? "Offload or disconnect it first" : undefined;
  const halt = loss.halts ? " This halts ZooKeeper." : "";
  if (canBeTakenOver(member, members))
    return {
      label: "Remove",
      effect: `First ${takeoverOf(member)}. Then the cluster forgets it.${loss.text}`,
      obstacle,
      waiver: `Give up on it, and go on from its second copy.${halt}`,
    };
  return {
    label: "Remove",
    effect: `It has not been offloaded. What others sent it without an acknowledgement goes elsewhere, as possible duplicates.${loss.text}`,
    obstacle,
    waiver: `Give up on it, and strand ${heldBy(member)}.${halt}`,
  };
}

/** @param {Member} member @param {Member[]} members @returns {Action[]} Always three, in the same places. */
export function actionsFor(member, members) {
  const isOut = member.state === "disconnected" || member.state === "offloaded";
  return [isOut ? CONNECT : DISCONNECT, offload(member), remove(member, members)];
}

/* ---- How far an offload has come ---- */

/** @type {Map<string, number>} The most that each member has held since just before its offload. */
let peaks = new Map();

/** @param {Member[]} members */
export function noteOffloads(members) {
  /** @type {(member: Member) => number} */
  const earlier = (member) => (member.state === "offloading" ? peaks.get(member.id) ?? 0 : 0);
  peaks = new Map(members.map((member) => [member.id, Math.max(member.queued, earlier(member))]));
}

/** @param {HTMLProgressElement} bar @param {Member} member */
export function showOffload(bar, member) {
  bar.value = 1 - member.queued / (peaks.get(member.id) || 1);
}

/* ---- The dialog ---- */

/** @type {HTMLDialogElement} */
const dialog = find("#action");
/** @type {HTMLProgressElement} */
const progress = find("#action-progress");
/** @type {HTMLInputElement} */
const waiverBox = find("#action-waiver input");
const waiver = find("#action-waiver");
const outcome = find("#action-outcome");
const closeButton = find("#action-close");
const confirmButton = find("#action-confirm");

/** @type {?{action: Action, id: string, followFromMs: number}} What the dialog is open for. */
let errand = null;

/** @param {Action} action @param {Member} member */
export function confirmAction(action, member) {
  errand = { action, id: member.id, followFromMs: Infinity };
  setText(find("#action-title"), `${action.label} ${member.id}?`);
  setText(find("#action-effect"), action.effect);
  setText(find("span", waiver), action.waiver ?? "");
  setText(outcome, "");
  setText(closeButton, "Cancel");
  setText(confirmButton, action.label, action.waiver === undefined ? undefined : "bad");
  waiverBox.required = action.waiver !== undefined;
  waiverBox.checked = false;
  waiver.hidden = !waiverBox.required;
  confirmButton.hidden = false;
  progress.hidden = true;
  dialog.showModal();
  closeButton.focus();
}

/** @param {string} text @param {import("./dom.js").Tone} tone */
function finish(text, tone) {
  if (errand !== null) errand.followFromMs = Infinity;
  progress.hidden = true;
  setText(outcome, text, tone);
}

/** @param {SubmitEvent} event */
async function carryOut(event) {
  event.preventDefault();
  const mine = errand;
  if (mine === null) return;
  setText(find("#action-title"), `${mine.action.label} ${mine.id}`);
  closeButton.focus();
  confirmButton.hidden = waiver.hidden = true;
  progress.hidden = false;
  progress.removeAttribute("value");
  setText(closeButton, "Close");
  setText(outcome, "Asking the coordinator…");
  try {
    const { message, state } = await act(mine.id, mine.action.label.toLowerCase(), mine.action.waiver !== undefined);
    if (errand !== mine) return;
    if (mine.action.label === "Remove" && state === "offloading") mine.action = { ...mine.action, course: REMOVAL };
    if (mine.action.course === undefined) finish(message, "good");
    else mine.followFromMs = performance.now();
  } catch (error) {
    const silence = "The node has not answered. See in the table whether the change was made.";
    if (errand === mine) finish(error instanceof Refusal ? error.message : silence, "bad");
  }
}

/** @param {Member[]} members @param {number} askedMs A status from before the answer may not show the action yet. */
export function followAction(members, askedMs) {
  if (errand?.action.course === undefined || askedMs < errand.followFromMs) return;
  const { id, action } = errand;
  const member = members.find((each) => each.id === id);
  if (member === undefined) return finish(`${id} has been removed`, action.course === REMOVAL ? "good" : "bad");

  const note = member.note === null ? "" : `; ${member.note}`;
  if (member.state === action.course?.to) return finish(`${id} is ${member.state}`, "good");
  if (member.state !== action.course?.through) return finish(`${id} is ${member.state}${note}`, "bad");
  if (member.state === "offloading") showOffload(progress, member);
  const left = member.state === "offloading" ? `, with ${format.flowfiles(member.queued)} left` : "";
  setText(outcome, `${id} is ${member.state}${left}${note}. It goes on if you close this.`);
}

/** @param {string} text Why the progress has stopped showing. It shows again with the next status. */
export function stallAction(text) {
  if (errand !== null && errand.followFromMs !== Infinity) setText(outcome, text, "bad");
}

export function dismissAction() {
  dialog.close();
}

find("form", dialog).addEventListener("submit", carryOut);
closeButton.addEventListener("click", dismissAction);
dialog.addEventListener("close", () => {
  if (dialog.open) return; // The event is queued, so it may come after the next opening.
  errand = null;
  // The button that opened it has gone with its member.
  if (document.activeElement?.closest("main") === null) find("#nodes-heading").focus();
});
