// @ts-check
/** Asks for the token, and then shows the status every second, or says that it cannot. */
import { dismissAction, followAction, stallAction } from "./actions.js";
import { Refusal, Unproven, getStatus, hasToken, setToken } from "./api.js";
import { find, setText } from "./dom.js";
import * as format from "./format.js";
import { showNodes } from "./nodes.js";
import { showQueues } from "./queues.js";
import { showBulletins, showSummary } from "./summary.js";
import { showThroughput } from "./throughput.js";

const REFRESH_MS = 1000;

/** @type {HTMLInputElement} */
const tokenInput = find("#token");
const cluster = find("#cluster");
const signIn = find("#sign-in");
const signOut = find("#sign-out");

/** @type {?{node: string, time: Date}} */
let lastContact = null;
let generation = 0; // Of the token. What was asked with an earlier one is dropped.

/** @param {string} text Empty while there is contact. */
function showLoss(text) {
  setText(find("#lost"), text, "bad");
  cluster.classList.toggle("stale", text !== "");
}

/** @param {string} reason */
function askForToken(reason) {
  generation++;
  setToken(null);
  dismissAction();
  showLoss("");
  setText(find("#viewpoint"), "");
  setText(find("#token-error"), reason, "bad");
  document.title = "flowring";
  cluster.hidden = signOut.hidden = true;
  signIn.hidden = false;
  tokenInput.focus();
}

/** @param {import("./api.js").Status} status @param {number} askedMs */
function show(status, askedMs) {
  lastContact = { node: status.node, time: new Date() };
  showLoss("");
  signIn.hidden = true;
  cluster.hidden = signOut.hidden = false;
  showThroughput(status.nodes);
  showSummary(status);
  showNodes(status.nodes);
  showQueues(status);
  showBulletins(status.bulletins);
  followAction(status.nodes, askedMs);
}

/** @param {unknown} error */
function showFailure(error) {
  if (error instanceof Unproven) return askForToken(error.message);
  if (error instanceof Refusal && error.status === 401) return askForToken("That is not this cluster's token.");
  const cause = error instanceof Refusal ? `: ${error.message}` : "";
  const loss =
    lastContact === null
      ? `No contact with this node${cause}.`
      : `Lost contact with ${lastContact.node}${cause}. This is how things stood at ${format.time(lastContact.time)}.`;
  showLoss(`${loss} Still trying; any other node serves this page too.`);
  stallAction(loss);
  document.title = "(!) flowring · no contact";
}

async function watch() {
  const mine = ++generation;
  while (generation === mine) {
    const askedMs = performance.now();
    await getStatus().then(
      (status) => generation === mine && show(status, askedMs),
      (error) => generation === mine && showFailure(error),
    );
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  }
}

signIn.addEventListener("submit", (event) => {
  event.preventDefault();
  const text = tokenInput.value.trim();
  tokenInput.value = "";
  if (!/^[0-9a-f]{64}$/.test(text)) return askForToken("A token is 64 hexadecimal digits, and is not the secret itself.");
  setToken(text);
  watch();
});
signOut.addEventListener("click", () => askForToken(""));

if (hasToken()) watch();
else askForToken("");
