// @ts-check
/** The dialog that shows one flowfile. Its content is only ever shown as text or saved, whatever type it claims. */
import { getContent, reasonOf } from "./api.js";
import { notify, showButtons } from "./buttons.js";
import { copier, find, plain, setText, showList } from "./dom.js";
import * as format from "./format.js";
import { askToDrop } from "./queue-actions.js";

/** @typedef {import("./api.js").Flowfile} Flowfile */

const PREVIEW_BYTES = 4096;
const WIDE_PIXELS = 600; // Room for a dump of 16 bytes a line.
const SAVING_MS = 60000; // For how long the browser may read a download from the page's memory.

/** @type {HTMLDialogElement} */
const dialog = find("#flowfile");
/** @type {HTMLInputElement} */
const asText = find("#preview-text");
/** @type {HTMLInputElement} */
const asHex = find("#preview-hex");
const preview = find("#preview");
const createAttribute = copier("#attribute-row");

/** @type {?{queue: string, flowfile: Flowfile, start: Uint8Array, afterDrop: () => void}} */
let shown = null;

/** @param {Flowfile} flowfile @returns {string} */
export function stageOf({ stage, destination, possibly_seen, possible_duplicate }) {
  const whither = destination === null ? stage : `${stage} to ${destination}`;
  return format.join(", ", whither, possibly_seen && "possibly seen", possible_duplicate && "possible duplicate");
}

/** @param {Uint8Array} start @param {boolean} isCut Then its last character may be too. @returns {string} */
function decode(start, isCut) {
  return new TextDecoder("utf-8", { ignoreBOM: true }).decode(start, { stream: isCut });
}

function showPreview() {
  if (shown === null) return;
  const { start, flowfile } = shown;
  preview.hidden = start.length === 0;
  preview.classList.toggle("dump", asHex.checked);
  setText(
    preview,
    asHex.checked ? format.hexdump(start, preview.clientWidth < WIDE_PIXELS ? 8 : 16) : decode(start, start.length < flowfile.bytes),
  );
}

/** @param {string} queue @param {Flowfile} flowfile */
async function download(queue, { uuid, attributes }) {
  notify("Fetching the content…");
  try {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([await getContent(queue, uuid)], { type: "application/octet-stream" }));
    link.download = plain(attributes.filename || uuid);
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), SAVING_MS);
    notify(`Handed ${link.download} to the browser.`);
  } catch (error) {
    notify(format.sentence(`It cannot be downloaded: ${reasonOf(error)}`));
  }
}

export function updateFlowfile() {
  if (shown === null || !dialog.open) return;
  const { queue, flowfile, afterDrop } = shown;
  const drop = () => {
    dialog.close();
    askToDrop(queue, [flowfile.uuid], afterDrop);
  };
  showButtons(find("#flowfile-actions"), [
    { label: "Download", press: () => download(queue, flowfile) },
    { label: "Drop", press: drop },
  ]);
}

/** @param {string} queue @param {Flowfile} flowfile @param {() => void} afterDrop */
export async function openFlowfile(queue, flowfile, afterDrop) {
  const mine = (shown = { queue, flowfile, start: new Uint8Array(), afterDrop });
  const note = find("#preview-note");
  const attributes = Object.entries(flowfile.attributes).sort(([one], [other]) => one.localeCompare(other));

  setText(find("#flowfile-title"), flowfile.uuid);
  setText(find("#flowfile-place"), `In ${queue} on ${flowfile.node} for ${format.duration(flowfile.age_s)}: ${stageOf(flowfile)}.`);
  showList(
    find("#attributes"),
    attributes,
    ([name]) => name,
    createAttribute,
    (row, [name, value]) => {
      setText(find("dt", row), name);
      setText(find("dd", row), value);
    },
  );
  setText(note, "Reading…");
  dialog.showModal();
  showPreview();
  updateFlowfile();
  try {
    mine.start = new Uint8Array(await getContent(queue, flowfile.uuid, PREVIEW_BYTES));
    if (shown !== mine) return;
    const isCut = mine.start.length < flowfile.bytes;
    (/[\0\ufffd]/.test(decode(mine.start, isCut)) ? asHex : asText).checked = true;
    setText(note, `${isCut ? `The first ${format.bytes(mine.start.length)} of ` : ""}${format.bytes(flowfile.bytes)}`);
    showPreview();
  } catch (error) {
    if (shown === mine) setText(note, format.sentence(`It cannot be read: ${reasonOf(error)}`), "bad");
  }
}

asText.addEventListener("change", showPreview);
asHex.addEventListener("change", showPreview);
find(".close", dialog).addEventListener("click", () => dialog.close());
