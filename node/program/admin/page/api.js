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
 */

/**
 * @typedef {object} Link
 * @property {string} peer
 * @property {"tcp" | "shm" | "rdma" | null} link
 * @property {boolean} encrypted
 * @property {boolean} carries_copy
 * @property {?string} refusal
 */

/** @typedef {{queued: number, queued_bytes: number, fullness: number, back_pressure: boolean}} Depth */
/** @typedef {Depth & {id: string, outbound: number}} Share */
/** @typedef {Depth & {name: string, strategy: string, max_count: ?number, max_bytes: number, nodes: Share[]}} Queue */
/** @typedef {{time: string, node: string, message: string}} Bulletin */

/**
 * @typedef {object} Status
 * @property {string} node
 * @property {number} flow_version
 * @property {?string} trouble
 * @property {?{summary: string}} one_copy
 * @property {Member[]} nodes
 * @property {Queue[]} queues
 * @property {Bulletin[]} bulletins
 */

const STORED_KEY = "flowring-key";
const READ_TIMEOUT_MS = 4000;
const CHANGE_TIMEOUT_MS = 20000;

/** The node has answered, and the answer is no. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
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

/** @param {ArrayBuffer} bytes @returns {Promise<string>} */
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

/** @typedef {{method: string, redirect: "error", signal: AbortSignal}} Options */

/** @param {Options} options @returns {Promise<{provenKey: string, challenge: string}>} */
async function demandProof(options) {
  const held = token;
  const nonce = hex(crypto.getRandomValues(new Uint8Array(32)).buffer);
  const response = await fetch("api/proof", { ...options, method: "GET", headers: { "Flowring-Nonce": nonce } });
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
  const empty = await digest(new ArrayBuffer(0));
  const signature = await sign(provenKey, "request", challenge, options.method, `/${path}`, query, empty);
  const headers = { "Flowring-Signature": `${challenge} ${empty} ${signature}` };
  const response = await fetch(url, { ...options, headers });

  const version = response.headers.get("Flowring-Flow-Version") ?? "";
  const body = await digest(await response.clone().arrayBuffer());
  const expected = await sign(provenKey, "reply", signature, `${response.status}`, version, body);
  if (response.headers.get("Flowring-Signature") !== expected) throw new Error("no signature");
  return response;
}

/** @param {string} method @param {string} url @param {number} timeoutMs @returns {Promise<any>} */
async function ask(method, url, timeoutMs) {
  /** @type {Options} */
  const options = { method, redirect: "error", signal: AbortSignal.timeout(timeoutMs) };
  // A browser gives no cryptography to a page that came over plain HTTP from another machine.
  const response = await (isSecureContext
    ? fetchSigned(url, options)
    : fetch(url, { ...options, headers: { Authorization: `Bearer ${token}` } }));
  const body = await response.json();
  if (!response.ok) throw new Refusal(response.status, body.error);
  return body;
}

/** @returns {Promise<Status>} */
export function getStatus() {
  return ask("GET", "api/status", READ_TIMEOUT_MS);
}

/** @param {string} id @param {string} action @param {boolean} force @returns {Promise<{message: string, state: string}>} */
export function act(id, action, force) {
  // The slash is escaped with the id, or the browser would take a node named ".." for a step up.
  return ask("POST", `api/nodes/${encodeURIComponent(`${id}/${action}`)}?force=${force}`, CHANGE_TIMEOUT_MS);
}
