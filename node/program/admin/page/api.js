// @ts-check
/** The HTTP API of the node, and its token. docs/reference/http-api.md has the fields, and ../proof.h the proofs. */

/**
 * @typedef {object} Member
 * @property {string} id
 * @property {string} version
 * @property {boolean} queued_is_known
 * @property {string | null} trouble
 * @property {string} address
 * @property {"connecting" | "connected" | "disconnected" | "offloading" | "offloaded"} state
 * @property {boolean} primary
 * @property {boolean} coordinator
 * @property {boolean} send_only
 * @property {boolean} reachable
 * @property {number} queued
 * @property {number} queued_bytes
 * @property {number} stranded
 * @property {?number} heartbeat_age_ms
 * @property {?string} note
 * @property {number} uptime_ms
 * @property {number} put
 * @property {number} put_bytes
 * @property {number} acked
 * @property {number} acked_bytes
 * @property {number} open_queues
 * @property {1 | 2} copies
 * @property {"off" | "missing" | "filling" | "whole" | "taking-over" | "taken-over"} copy_state
 * @property {?string} buddy
 * @property {?string} zone
 * @property {?string} copy_note
 * @property {Link[]} links
 * @property {boolean} in_touch
 * @property {number} received
 * @property {number} in_doubt
 * @property {number} awaiting
 * @property {?string} url
 */

/**
 * @typedef {object} Link
 * @property {string} peer
 * @property {"tcp" | "shm" | "rdma" | null} link
 * @property {boolean} encrypted
 * @property {boolean} carries_copy
 * @property {?string} refusal
 */

/** @typedef {{queued: number, queued_bytes: number, fullness: number, back_pressure: boolean, oldest_age_s: number}} Depth */
/** @typedef {Depth & {id: string, outbound: number, in_doubt: number, stalled_s: number}} Share */
/** @typedef {{name: string, strategy: string, max_count: ?number, max_bytes: number, failure_of: string[]}} QueueSettings */
/** @typedef {Depth & QueueSettings & {nodes: Share[]}} Queue */

/**
 * @typedef {object} Work
 * @property {"standby" | "running" | "paused" | "finished" | "failing" | "hung"} state
 * @property {number} rate
 * @property {number} count
 * @property {number} set_aside
 * @property {?string} last_error
 */

/** @typedef {Work & {id: string, trouble_s: number, failures: number, last_error_time: ?string}} Instance */
/** @typedef {{name: string, type: string, run_on: string, from: ?string, to: string[], failure: ?string}} ProcessorSettings */
/** @typedef {Work & ProcessorSettings & {paused: boolean, nodes: Instance[]}} Processor */

/** @typedef {{time: string, node: string, message: string}} Bulletin */
/** @typedef {{severity: "error" | "warning", message: string, node: ?string, queue: ?string, processor: ?string}} Trouble */

/**
 * @typedef {object} Status
 * @property {string} node
 * @property {number} flow_version
 * @property {Trouble[]} troubles
 * @property {?{summary: string}} one_copy
 * @property {Member[]} nodes
 * @property {?import("./zookeeper.js").Ensemble} zookeeper
 * @property {Queue[]} queues
 * @property {Processor[]} processors
 * @property {Bulletin[]} bulletins
 */

/**
 * @typedef {object} Flowfile
 * @property {string} uuid
 * @property {string} node
 * @property {number} bytes
 * @property {Record<string, string>} attributes
 * @property {string} stage
 * @property {?string} destination
 * @property {number} age_s
 * @property {boolean} possibly_seen
 * @property {boolean} possible_duplicate
 */

/** @typedef {{node: string, reason: string}} Unreached */
/** @typedef {{done: number, missing?: number, left: (Unreached & {count: number})[], unreached: Unreached[], message: string}} Change */

const STORED_KEY = "flowring-key";
const READ_TIMEOUT_MS = 4000;
const CHANGE_TIMEOUT_MS = 20000;
const QUEUE_TIMEOUT_MS = 300000; // Every node is asked, and a queue or a flowfile may be large.

/** The node has answered, and the answer is no. */
export class Refusal extends Error {
  /** @param {number} status @param {{error: string, stranded?: number}} body */
  constructor(status, body) {
    super(body.error);
    this.status = status;
    this.stranded = body.stranded;
  }
}

/** @param {(storage: Storage) => ?string | void} use @returns {?string} Nothing if the browser forbids storage. */
function withStorage(use) {
  try {
    return use(sessionStorage) ?? null;
  } catch {
    return null;
  }
}

/** @type {?string} It is never stored, since whatever next serves a page at this address could read it. */
let token = null;

/** The tab stores this instead, to outlast a reload. It is worthless once the node has stopped. */
let key = withStorage((storage) => storage.getItem(STORED_KEY));

// A tab that 0.1.0 served has the token itself in its storage.
withStorage((storage) => storage.removeItem("flowring-token"));

/** @param {?string} text */
function setKey(text) {
  key = text;
  withStorage((storage) => (text === null ? storage.removeItem(STORED_KEY) : storage.setItem(STORED_KEY, text)));
}

/** @returns {boolean} */
export function hasToken() {
  return token !== null || key !== null;
}

/** @param {?string} text */
export function setToken(text) {
  token = text;
  setKey(null);
}

/** The node has not shown that it holds the token. */
export class Unproven extends Error {}

/** @param {ArrayBuffer} bytes @returns {string} */
function hex(bytes) {
  return Array.from(new Uint8Array(bytes), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @param {BufferSource} bytes @returns {Promise<string>} */
async function digest(bytes) {
  return hex(await crypto.subtle.digest("SHA-256", bytes));
}

/** @param {string} secret @param {string[]} texts @returns {Promise<string>} */
async function sign(secret, ...texts) {
  const encoder = new TextEncoder();
  const algorithm = { name: "HMAC", hash: "SHA-256" };
  const signer = await crypto.subtle.importKey("raw", encoder.encode(secret), algorithm, false, ["sign"]);
  return hex(await crypto.subtle.sign("HMAC", signer, encoder.encode(texts.map((text) => `${text}\0`).join(""))));
}

/** @typedef {{method: string, redirect: "error", signal: AbortSignal, body?: string}} Options */

/** @param {Options} options @returns {Promise<{provenKey: string, challenge: string}>} */
async function demandProof(options) {
  const held = token;
  const nonce = hex(crypto.getRandomValues(new Uint8Array(32)).buffer);
  const response = await fetch("api/proof", { ...options, method: "GET", body: null, headers: { "Flowring-Nonce": nonce } });
  const { instance, challenge, proofs } = await response.json();
  if (!Array.isArray(proofs) || `${instance}${challenge}`.includes("\0")) throw new Error("no proof");

  const provenKey = held === null ? key : await sign(held, "instance", instance);
  if (provenKey === null || !proofs.includes(await sign(provenKey, "node", nonce, challenge)))
    throw new Unproven(held === null ? "" : "That is not this cluster's token, or this is not one of its nodes.");
  if (held !== null && held === token) setKey(provenKey);
  return { provenKey, challenge };
}

/** @param {string} url @param {Options} options @returns {Promise<Response>} */
async function fetchSigned(url, options) {
  const { provenKey, challenge } = await demandProof(options);
  const [path, query = ""] = url.split("?").map(decodeURIComponent);
  const sent = await digest(new TextEncoder().encode(options.body));
  const signature = await sign(provenKey, "request", challenge, options.method, `/${path}`, query, sent);
  const headers = { "Flowring-Signature": `${challenge} ${sent} ${signature}` };
  const response = await fetch(url, { ...options, headers });

  const version = response.headers.get("Flowring-Flow-Version") ?? "";
  const body = await digest(await response.clone().arrayBuffer());
  const expected = await sign(provenKey, "reply", signature, `${response.status}`, version, body);
  if (response.headers.get("Flowring-Signature") !== expected) throw new Error("no signature");
  return response;
}

/** @param {string} method @param {string} url @param {number} timeoutMs @param {string} [body] @returns {Promise<Response>} */
async function send(method, url, timeoutMs, body) {
  /** @type {Options} */
  const options = { method, body, redirect: "error", signal: AbortSignal.timeout(timeoutMs) };
  // A browser gives no cryptography to a page that came over plain HTTP from another machine.
  const response = await (isSecureContext
    ? fetchSigned(url, options)
    : fetch(url, { ...options, headers: { Authorization: `Bearer ${token}` } }));
  if (!response.ok) throw new Refusal(response.status, await response.json());
  return response;
}

/** @param {Parameters<typeof send>} request @returns {Promise<any>} */
async function ask(...request) {
  return (await send(...request)).json();
}

/**
 * The slashes are escaped with the names, or the browser would take one that is ".." for a step up.
 * @param {string} collection @param {string[]} steps @param {Record<string, string | number | undefined>} [parameters]
 */
function urlOf(collection, steps, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined);
  const query = given.map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`).join("&");
  return `api/${collection}/${encodeURIComponent(steps.join("/"))}${query && "?"}${query}`;
}

/** @param {unknown} error @returns {string} */
export function reasonOf(error) {
  return error instanceof Refusal ? error.message : "the node has not answered";
}

/** @returns {Promise<Status>} */
export function getStatus() {
  return ask("GET", "api/status", READ_TIMEOUT_MS);
}

/**
 * @param {string} id @param {string} action @param {{force?: "true", strand?: number}} [parameters]
 * @returns {Promise<{message: string, state: string}>}
 */
export function actOnNode(id, action, parameters) {
  return ask("POST", urlOf("nodes", [id, action], parameters), CHANGE_TIMEOUT_MS);
}

/** @param {string} name @param {"pause" | "resume"} action @returns {Promise<{message: string}>} */
export function actOnProcessor(name, action) {
  return ask("POST", urlOf("processors", [name, action]), CHANGE_TIMEOUT_MS);
}

/**
 * @param {string} queue @param {string | undefined} node @param {number} limit
 * @returns {Promise<{flowfiles: Flowfile[], more: boolean, unreached: Unreached[]}>}
 */
export function listFlowfiles(queue, node, limit) {
  return ask("GET", urlOf("queues", [queue, "flowfiles"], { node, limit }), QUEUE_TIMEOUT_MS);
}

/** @param {string} queue @param {string} uuid @param {number} [limit] In bytes. @returns {Promise<ArrayBuffer>} */
export async function getContent(queue, uuid, limit) {
  return (await send("GET", urlOf("queues", [queue, "flowfiles", uuid], { limit }), QUEUE_TIMEOUT_MS)).arrayBuffer();
}

/** @param {string} queue @param {string[]} uuids @returns {Promise<Change>} */
export function dropFlowfiles(queue, uuids) {
  return ask("POST", urlOf("queues", [queue, "drop"]), QUEUE_TIMEOUT_MS, JSON.stringify({ uuids }));
}

/** @param {string} queue @returns {Promise<Change>} */
export function purgeQueue(queue) {
  return ask("POST", urlOf("queues", [queue, "purge"]), QUEUE_TIMEOUT_MS);
}

/** @param {string} queue @param {string} to @returns {Promise<Change>} */
export function moveQueue(queue, to) {
  return ask("POST", urlOf("queues", [queue, "move"], { to }), QUEUE_TIMEOUT_MS);
}
