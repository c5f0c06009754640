// @ts-check
/** Asks for the token, and then shows the status every second, or says that it cannot. */
import { Refusal, Unproven, getStatus, hasToken, setToken } from "./api.js";
import { isLong, latest } from "./cluster.js";
import { updateConfirmation } from "./confirm.js";
import { copier, find, setText, showList } from "./dom.js";
import { updateFlowfile } from "./flowfile.js";
import * as format from "./format.js";
import { showFlow } from "./graph.js";
import { updateListing } from "./listing.js";
import { showNodes } from "./nodes.js";
import { showProcessors } from "./processors.js";
import { showQueues } from "./queues.js";
import { showBulletins, showSummary } from "./summary.js";
import { showThroughput } from "./throughput.js";
import { showEnsemble } from "./zookeeper.js";

const REFRESH_MS = 1000;

/** @type {HTMLInputElement} */
const tokenInput = find("#token");
const cluster = find("#cluster");
const signIn = find("#sign-in");
const signOut = find("#sign-out");
const createLink = copier("#link-row");

/** @type {?Date} */
let lastContact = null;
let generation = 0; // Of the token. What was asked with an earlier one is dropped.
/** @type {?HTMLElement} The heading of the part in which the focus last was. */
let landmark = null;

/** @type {Map<string, string>} The other nodes' pages, by id. */
let pages = new Map();

/**
 * An address is kept when its node is out of touch, since it may be this one that is cut off. Each node states its own,
 * so only one of the web will do for a link.
 * @param {import("./api.js").Status} status
 */
function notePages({ node, nodes }) {
  const all = nodes.map(({ id, url }) => /** @type {const} */ ([id, url ?? pages.get(id) ?? ""]));
  pages = new Map(all.filter(([id, url]) => id !== node && /^https?:\/\//.test(url)));
}

/** @param {string} text Empty while there is contact. */
function showLoss(text) {
  const others = text === "" ? [] : [...pages];
  const advice =
    others.length > 0 ? "Still trying. These nodes serve this page too:" : "Still trying. Any other node serves this page too.";

  find("#lost").hidden = text === "";
  setText(find("#lost p"), text && `${text} ${advice}`);
  showList(
    find("#lost ul"),
    others,
    ([id]) => id,
    createLink,
    (item, [id, url]) => {
      setText(find("a", item), id);
      find("a", item).setAttribute("href", url);
    },
  );
  cluster.classList.toggle("stale", text !== "");
}

/** What had the focus may go with its node or its queue. The keyboard then goes on from that part's heading. */
function keepFocus() {
  const isAdrift = document.activeElement === document.body || document.activeElement?.closest("dialog:not([open])");
  if (isAdrift && !cluster.hidden && find("dialog[open]") === null) landmark?.focus({ preventScroll: true });
}

/** All that has buttons, which change when contact is lost too. */
function showControls() {
  const focused = document.activeElement;
  showFlow();
  showNodes();
  showProcessors();
  showQueues();
  updateListing();
  updateFlowfile();
  updateConfirmation();
  if (focused?.isConnected === false) keepFocus();
}

/** @param {string} reason */
function askForToken(reason) {
  generation++;
  setToken(null);
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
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
  Object.assign(latest, { status, askedMs, loss: undefined });
  lastContact = new Date();
  notePages(status);
  showLoss("");
  signIn.hidden = true;
  cluster.hidden = signOut.hidden = false;
  cluster.classList.toggle(
    "long-ids",
    status.nodes.some(({ id }) => isLong(id)),
  );
  showThroughput(status.nodes);
  showSummary();
  showEnsemble(status.zookeeper);
  showBulletins();
  showControls();
}

/** @param {unknown} error */
function showFailure(error) {
  if (error instanceof Unproven) return askForToken(error.message);
  if (error instanceof Refusal && error.status === 401) return askForToken("That is not this cluster's token.");
  const cause = error instanceof Refusal ? `: ${error.message}` : "";
  document.title = "(!) flowring · no contact";
  if (lastContact === null) return showLoss(`No contact with this node${cause}.`);
  latest.loss = `Lost contact with ${latest.status.node}${cause}. Nothing can be done from this page until it is back.`;
  showLoss(`Lost contact with ${latest.status.node}${cause}. This is how things stood at ${format.time(lastContact)}.`);
  showControls();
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
cluster.addEventListener(
  "focusin",
  ({ target }) => (landmark = /** @type {Element} */ (target).closest("section")?.querySelector("h2") ?? null),
);
addEventListener("close", keepFocus, { capture: true });

if (hasToken()) watch();
else askForToken("");
