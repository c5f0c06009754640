// @ts-check
/** The latest status, and what several parts of the page read from it. What is wrong is for the node to say. */

/** @typedef {import("./api.js").Member} Member */
/** @typedef {import("./api.js").Queue} Queue */
/** @typedef {import("./api.js").Status} Status */
/** @typedef {import("./api.js").Trouble} Trouble */
/** @typedef {import("./dom.js").Tone} Tone */

export const latest = {
  /** @type {Status} Nothing that reads it is on show before the first. */
  status: /** @type {any} */ (null),
  /** When that was asked for. */
  askedMs: 0,
  /** @type {string | undefined} Why there is no newer one. */
  loss: undefined,
};

/** @param {string} id @returns {boolean} Whether it needs a line of its own in a narrow place. */
export function isLong(id) {
  return id.length > 16;
}

/** @param {string} id @returns {Member | undefined} */
export function memberOf(id) {
  return latest.status.nodes.find((member) => member.id === id);
}

/** @param {string} name @returns {Queue | undefined} */
export function queueOf(name) {
  return latest.status.queues.find((queue) => queue.name === name);
}

/**
 * It has stopped answering, and its state does not say so until it has missed its heartbeats.
 * @param {Member} member @returns {boolean}
 */
export function isGone(member) {
  const { in_touch, state, copy_state } = member;
  return !in_touch && (state === "connected" || (state === "offloading" && copy_state !== "taking-over"));
}

/** @param {Member} member @returns {boolean} */
export function isWorking(member) {
  return member.state === "connected" && member.in_touch;
}

/** @param {{node?: string, queue?: string, processor?: string}} subject @returns {Trouble[]} The gravest first. */
export function troublesOf({ node, queue, processor }) {
  return latest.status.troubles.filter(
    (each) =>
      each.node === (node ?? each.node) && each.queue === (queue ?? each.queue) && each.processor === (processor ?? each.processor),
  );
}

/** @param {Trouble[]} troubles The gravest first. @returns {Tone | undefined} */
export function toneOf(troubles) {
  if (troubles.length === 0) return undefined;
  return troubles[0].severity === "error" ? "bad" : "warn";
}

/** @returns {Queue[]} All but the failure queues that are empty and have no other use. */
export function queuesInUse() {
  const { queues, processors } = latest.status;
  const used = new Set(processors.flatMap((processor) => [processor.from, ...processor.to]));
  return queues.filter((queue) => queue.queued > 0 || queue.failure_of.length === 0 || used.has(queue.name));
}
