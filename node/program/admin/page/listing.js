// @ts-check
/** The dialog that lists a queue's flowfiles. The list stands still until it is asked for again, so that one can pick from it. */
import { listFlowfiles, reasonOf } from "./api.js";
import { setPress, showButtons } from "./buttons.js";
import { latest, queueOf } from "./cluster.js";
import { copier, find, plain, setText, showLines, showList, showOptions } from "./dom.js";
import { openFlowfile, stageOf } from "./flowfile.js";
import * as format from "./format.js";
import { askToDrop, describeUnreached, moveOffer, purgeOffer } from "./queue-actions.js";

/** @typedef {import("./api.js").Flowfile} Flowfile */

/** @type {HTMLDialogElement} */
const dialog = find("#listing");
/** @type {HTMLSelectElement} */
const nodeChoice = find("#listing-node");
/** @type {HTMLSelectElement} */
const limitChoice = find("#listing-limit");
/** @type {HTMLInputElement} */
const allBox = find("#listing-all input");
const createRow = copier("#flowfile-row");

let name = "";
/** @type {Flowfile[]} */
let flowfiles = [];
/** @type {Set<string>} */
let picked = new Set();
let generation = 0; // Of the request. The answer to an earlier one is dropped.

/** @param {HTMLElement} row @param {Flowfile} flowfile */
function showFlowfile(row, flowfile) {
  const { uuid, attributes } = flowfile;
  /** @type {HTMLInputElement} */
  const box = find("input", row);

  box.checked = picked.has(uuid);
  box.setAttribute("aria-label", plain(`Select ${uuid}`));
  box.onchange = () => pick(box.checked ? [...picked, uuid] : [...picked].filter((other) => other !== uuid));
  setText(find("button", row), uuid);
  setPress(find("button", row), undefined, () => openFlowfile(name, flowfile, load));
  setText(find(".filename", row), attributes.filename ?? "");
  setText(find(".reason", row), attributes["failure.reason"] ?? "", "warn");
  setText(find(".node", row), flowfile.node);
  setText(find(".bytes", row), format.bytes(flowfile.bytes));
  setText(find(".age", row), format.duration(flowfile.age_s));
  setText(find(".stage", row), stageOf(flowfile));
}

export function updateListing() {
  if (!dialog.open) return;
  const queue = queueOf(name);
  const held = queue && `It holds ${format.flowfiles(queue.queued)} (${format.bytes(queue.queued_bytes)}).`;

  setText(
    find("#listing-depth"),
    latest.loss ?? held ?? "It is no longer in the flow.",
    latest.loss === undefined ? undefined : "bad",
  );
  showOptions(
    nodeChoice,
    "Every node",
    latest.status.nodes.map((member) => member.id),
  );
  showButtons(find("#listing-actions"), [
    { label: "Refresh", press: load },
    {
      label: picked.size === 0 ? "Drop" : `Drop ${format.count(picked.size)}`,
      obstacle: picked.size === 0 ? "Select the flowfiles to drop first." : undefined,
      press: () => askToDrop(name, [...picked], load),
    },
    moveOffer(name, load),
    purgeOffer(name, load),
  ]);
  find("#listing-all").hidden = flowfiles.length === 0;
  allBox.checked = flowfiles.every(({ uuid }) => picked.has(uuid));
  showList(find("#flowfiles"), flowfiles, ({ node, uuid }) => `${node}\n${uuid}`, createRow, showFlowfile);
}

/** @param {string[]} uuids */
function pick(uuids) {
  picked = new Set(uuids);
  updateListing();
}

/** @param {Flowfile[]} found @param {{text: string, tone?: import("./dom.js").Tone}[]} notes */
function showFound(found, notes) {
  flowfiles = found;
  showLines(find("#listing-notes"), notes);
  pick(found.map(({ uuid }) => uuid).filter((uuid) => picked.has(uuid)));
}

async function load() {
  const mine = ++generation;
  showFound(flowfiles, [{ text: "Listing…" }]);
  try {
    const { flowfiles: found, more, unreached } = await listFlowfiles(name, nodeChoice.value || undefined, Number(limitChoice.value));
    const text = `Found ${more ? "the oldest " : ""}${format.flowfiles(found.length)} at ${format.time(new Date())}.`;
    const warnings = unreached.map((each) => ({ text: describeUnreached(each), tone: /** @type {const} */ ("warn") }));
    if (mine === generation) showFound(found, [{ text }, ...warnings]);
  } catch (error) {
    if (mine === generation) showFound([], [{ text: format.sentence(`It cannot be listed: ${reasonOf(error)}`), tone: "bad" }]);
  }
}

/** @param {string} queue */
export function openListing(queue) {
  name = queue;
  flowfiles = [];
  nodeChoice.value = "";
  setText(find("#listing-title"), queue);
  dialog.showModal();
  load();
}

nodeChoice.addEventListener("change", load);
limitChoice.addEventListener("change", load);
allBox.addEventListener("change", () => pick(allBox.checked ? flowfiles.map(({ uuid }) => uuid) : []));
find(".close", dialog).addEventListener("click", () => dialog.close());
