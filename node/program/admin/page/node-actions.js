// @ts-check
/** What an operator can do to a member: what each action will do, and how far it has come. */
import { actOnNode } from "./api.js";
import { isGone, isWorking, latest, memberOf } from "./cluster.js";
import { askFirst } from "./confirm.js";
import * as format from "./format.js";
import { lossOf } from "./zookeeper.js";

/** @typedef {import("./api.js").Member} Member */
/** @typedef {import("./confirm.js").Outcome} Outcome */
/** @typedef {import("./confirm.js").Question} Question */
/** @typedef {{through: Member["state"], to: Member["state"] | "removed"}} Course */

/**
 * @typedef {object} Action
 * @property {string} verb In lower case, it is the API's name for it.
 * @property {(member: Member, leastStake: number) => Question} question
 * @property {Course} [course] If it may go on after the answer.
 */

/** @param {Member} member @returns {Member[]} */
function othersAtWork(member) {
  return latest.status.nodes.filter((other) => other.id !== member.id && isWorking(other));
}

/** @param {Member} member @returns {boolean} Whether no other node could take flowfiles. */
function hasNoHeir(member) {
  return othersAtWork(member).every((other) => other.send_only);
}

/** @param {Member} member @returns {string} */
function heldBy(member) {
  return member.queued_is_known
    ? `the ${format.flowfiles(member.queued)} that it held when last heard`
    : "an unknown number of flowfiles";
}

/**
 * In doubt it says no, so that the operator is warned of stranding rather than surprised by it.
 * @param {Member} member @returns {boolean}
 */
function canBeTakenOver(member) {
  return member.copy_state === "whole" && othersAtWork(member).some((other) => other.id === member.buddy) && !hasNoHeir(member);
}

/** @param {Member} member @returns {string} */
function takeoverOf(member) {
  return `${member.buddy} takes its second copy over, and moves ${heldBy(member)} to the other nodes`;
}

/** @param {Member} member @param {string} effect @returns {{warning?: string, waiver?: string}} */
function ifLastAtWork(member, effect) {
  if (!isWorking(member) || member.send_only || !hasNoHeir(member)) return {};
  return { warning: `${member.id} is the last working node. ${effect}`, waiver: "Stop the whole flow." };
}

/** @param {Member} member @returns {Question} */
function disconnect(member) {
  return {
    effect: "It keeps its flowfiles, stops its processors and gets no more. It stays out, across restarts, until you connect it.",
    ...ifLastAtWork(member, "Without it, nothing is processed until a node is connected."),
  };
}

/** @param {Member} member @returns {Question} */
function connect(member) {
  return {
    effect: "It rejoins, is brought to the current flow, and takes its share again.",
    obstacle: isWorking(member) ? `${member.id} is already connected.` : undefined,
  };
}

/** @param {Member} member @returns {Question} */
function offload(member) {
  const mayBeDead = member.state === "disconnected" || !member.in_touch;
  const already = isGone(member) ? "was already offloading when it stopped answering" : `is already ${member.state}`;
  return {
    effect:
      member.copies === 2 && mayBeDead
        ? `If it is not running, ${takeoverOf(member)}. That cannot be interrupted. If it runs, it moves them itself.`
        : `It stops its processors and moves what it holds, now ${format.flowfiles(member.queued)}, to the other nodes. To interrupt that, disconnect it.`,
    obstacle: member.state.startsWith("offload") ? `${member.id} ${already}.` : undefined,
    ...ifLastAtWork(member, "Its flowfiles have nowhere to go, and nothing is processed until a node is connected."),
  };
}

/** @param {Member} member @param {number} leastStake @returns {Question} */
function remove(member, leastStake) {
  const loss = lossOf(latest.status.zookeeper, member.id);
  if (member.state === "offloaded" && leastStake === 0)
    return {
      effect: `It holds nothing. The cluster forgets it, and its process ends, so it no longer serves this page.${loss.text}`,
      waiver: loss.halts ? "Halt ZooKeeper, and with it elections and primary-only sources." : undefined,
    };
  const obstacle = member.state === "connected" ? `Offload or disconnect ${member.id} before you remove it.` : undefined;
  const halt = loss.halts ? " This halts ZooKeeper." : "";
  if (canBeTakenOver(member) && leastStake === 0)
    return {
      effect: `First ${takeoverOf(member)}. Then the cluster forgets it.${loss.text}`,
      obstacle,
      waiver: `Give up on it, and go on from its second copy.${halt}`,
    };
  const queued = Math.max(member.queued, leastStake);
  return {
    effect: `It has not been offloaded. What others sent it without an acknowledgement goes elsewhere, as possible duplicates.${loss.text}`,
    obstacle,
    waiver: `Give up on it, and strand ${heldBy({ ...member, queued })}.${halt}`,
    stake: member.queued_is_known ? queued : Infinity,
  };
}

/** @type {Record<string, Action>} A forced removal waits for the takeover of a second copy, where there can be one. */
const ACTIONS = {
  disconnect: { verb: "Disconnect", question: disconnect },
  connect: { verb: "Connect", question: connect, course: { through: "connecting", to: "connected" } },
  offload: { verb: "Offload", question: offload, course: { through: "offloading", to: "offloaded" } },
  remove: { verb: "Remove", question: remove, course: { through: "offloading", to: "removed" } },
};

/* ---- How far it has come ---- */

/** @type {Map<string, number>} The most that each member has held since just before its offload. */
let peaks = new Map();

/** @param {Member[]} members */
export function noteOffloads(members) {
  /** @type {(member: Member) => number} */
  const earlier = (member) => (member.state === "offloading" ? (peaks.get(member.id) ?? 0) : 0);
  peaks = new Map(members.map((member) => [member.id, Math.max(member.queued, earlier(member))]));
}

/** @param {Member} member @returns {number | undefined} From 0 to 1, while its flowfiles are being moved. */
export function offloadProgress(member) {
  return member.state === "offloading" && !isGone(member) ? 1 - member.queued / (peaks.get(member.id) || 1) : undefined;
}

/** @param {string} id @param {Course} course @returns {Outcome} */
function follow(id, course) {
  const member = memberOf(id);
  if (member === undefined) return { text: `${id} has been removed`, tone: course.to === "removed" ? "good" : "bad" };

  const next = () => follow(id, course);
  const note = member.note === null ? "" : `; ${member.note}`;
  const left = member.state === "offloading" ? `, with ${format.flowfiles(member.queued)} left` : "";
  const progress = offloadProgress(member);
  if (!member.in_touch && progress !== undefined)
    return {
      text: `${id} is out of touch, and ${member.buddy} is taking its second copy over${left}. It goes on if you close this.`,
      progress,
      next,
    };
  if (isGone(member)) return { text: `${id} is out of touch: it has stopped answering${left}`, tone: "bad", next };
  if (member.state === course.to) return { text: `${id} is ${member.state}`, tone: "good" };
  if (member.state !== course.through) return { text: `${id} is ${member.state}${note}`, tone: "bad", next };
  return { text: `${id} is ${member.state}${left}${note}. It goes on if you close this.`, progress: progress ?? NaN, next };
}

/* ---- The buttons ---- */

/** @param {Action} action @param {string} id @param {Question} agreed @returns {Promise<Outcome>} */
async function run(action, id, { waiver, stake = 0 }) {
  const { verb, course } = action;
  const isForced = action === ACTIONS.remove && waiver !== undefined;
  const strand = stake === Infinity ? undefined : stake;
  const { message, state } = await actOnNode(id, verb.toLowerCase(), isForced ? { force: "true", strand } : {});
  if (course === undefined || state === "removed") return { text: message, tone: "good" };
  return { text: "The coordinator has agreed…", progress: NaN, next: () => follow(id, course) };
}

/** @param {Action} action @param {string} id @param {number} leastStake @returns {Question} */
function questionOn(action, id, leastStake) {
  const member = memberOf(id);
  if (member === undefined) return { effect: "", obstacle: `${id} has been removed.` };
  const question = action.question(member, leastStake);
  return isGone(member) ? { ...question, warning: `${id} is out of touch: it has stopped answering.` } : question;
}

/** @param {Member} member @returns {import("./buttons.js").Offer[]} Always three, in the same places. */
export function offersFor({ id, state }) {
  const isOut = state === "disconnected" || state === "offloaded";
  return [isOut ? ACTIONS.connect : ACTIONS.disconnect, ACTIONS.offload, ACTIONS.remove].map((action) => ({
    label: action.verb,
    subject: id,
    obstacle: questionOn(action, id, 0).obstacle,
    press: () =>
      askFirst({
        verb: action.verb,
        subject: id,
        question: (leastStake) => questionOn(action, id, leastStake),
        run: (agreed) => run(action, id, agreed),
      }),
  }));
}
