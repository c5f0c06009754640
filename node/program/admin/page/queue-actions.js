// @ts-check
/** What an operator can do to the flowfiles of a queue: drop some, purge all, or move them. */
import { dropFlowfiles, moveQueue, purgeQueue } from "./api.js";
import { latest, queueOf } from "./cluster.js";
import { askFirst } from "./confirm.js";
import * as format from "./format.js";

/** @typedef {import("./api.js").Change} Change */
/** @typedef {import("./api.js").Queue} Queue */
/** @typedef {import("./buttons.js").Offer} Offer */
/** @typedef {import("./confirm.js").Outcome} Outcome */

/** @param {import("./api.js").Unreached} unreached @returns {string} */
export function describeUnreached({ node, reason }) {
  return format.sentence(`${node} could not be reached: ${reason}`);
}

/** @param {string} deed @param {string} place @param {Change} change @returns {Outcome} */
function outcomeOf(deed, place, { done, missing = 0, left, unreached }) {
  const details = [
    ...left.map(({ node, count, reason }) => format.sentence(`Left ${format.flowfiles(count)} on ${node}: ${reason}`)),
    ...unreached.map(describeUnreached),
    ...(missing > 0 ? [`Did not find ${format.flowfiles(missing)}.`] : []),
  ];
  return { text: `${deed} ${format.flowfiles(done)} ${place}.`, tone: details.length > 0 ? "warn" : "good", details };
}

/** @param {string} name @returns {{held: string, count: number, warning?: string, obstacle?: string}} */
function contentsOf(name) {
  const queue = queueOf(name);
  if (queue === undefined) return { held: "", count: 0, obstacle: `${name} is no longer in the flow.` };
  const silent = latest.status.nodes.filter(
    (member) => !member.in_touch && queue.nodes.some((share) => share.id === member.id && share.queued > 0),
  );
  // One that is being fed is empty only now and then, and its buttons would flicker.
  const isFed = latest.status.processors.some(({ to, rate }) => to.includes(name) && rate > 0);
  return {
    held: `${format.flowfiles(queue.queued)} (${format.bytes(queue.queued_bytes)})`,
    count: queue.queued,
    warning:
      silent.length === 0
        ? undefined
        : `What is on ${format.names(silent.map((member) => member.id))} is out of reach, and will stay.`,
    obstacle: queue.queued === 0 && !isFed ? `${name} is empty.` : undefined,
  };
}

/** @param {string} name @param {() => void} afterwards @returns {Offer} */
export function purgeOffer(name, afterwards) {
  const question = () => {
    const { held, count, warning, obstacle } = contentsOf(name);
    return {
      effect: held && `This destroys all that it holds on every node, now ${held}. It cannot be undone.`,
      stake: count,
      warning,
      obstacle,
    };
  };
  const run = async () => outcomeOf("Destroyed", `in ${name}`, await purgeQueue(name).finally(afterwards));
  return {
    label: "Purge",
    subject: name,
    obstacle: question().obstacle,
    press: () => askFirst({ verb: "Purge", subject: name, question, run }),
  };
}

/** @param {Queue | undefined} queue @returns {string[]} The queues from which its flowfiles came as failures. */
function originsOf(queue) {
  const origins = latest.status.processors.filter((processor) => queue?.failure_of.includes(processor.name)).map(({ from }) => from);
  return [...new Set(origins.flatMap((from) => (from === null || from === queue?.name ? [] : [from])))];
}

/** @param {string} name @param {() => void} afterwards @returns {Offer} */
export function moveOffer(name, afterwards) {
  const origins = originsOf(queueOf(name));
  const verb = origins.length > 0 ? "Retry" : "Move";
  const advice =
    origins.length > 0 ? ` They failed on their way out of ${format.names(origins)}, and are tried again if they go back.` : "";
  const question = () => {
    const { held, warning, obstacle } = contentsOf(name);
    const choices = latest.status.queues.map((queue) => queue.name).filter((other) => other !== name);
    const alone = choices.length === 0 ? "The flow has no other queue." : undefined;
    return {
      effect: held && `This moves all that it holds, now ${held}, to another queue.${advice}`,
      choices,
      warning,
      obstacle: obstacle ?? alone,
    };
  };
  /** @type {import("./confirm.js").Errand["run"]} */
  const run = async (_, to) => outcomeOf("Moved", `to ${to}`, await moveQueue(name, to).finally(afterwards));
  const choice = origins.length === 1 ? origins[0] : undefined;
  return {
    label: verb,
    subject: name,
    obstacle: contentsOf(name).obstacle,
    press: () => askFirst({ verb, subject: name, choice, question, run }),
  };
}

/** @param {string} name @param {string[]} uuids @param {() => void} afterwards */
export function askToDrop(name, uuids, afterwards) {
  askFirst({
    verb: "Drop",
    subject: `${format.flowfiles(uuids.length)} from ${name}`,
    question: () => ({
      effect: `This destroys ${format.names(uuids)}. It cannot be undone.`,
      stake: uuids.length,
      obstacle: queueOf(name) === undefined ? contentsOf(name).obstacle : undefined,
    }),
    run: async () => outcomeOf("Destroyed", `in ${name}`, await dropFlowfiles(name, uuids).finally(afterwards)),
  });
}
