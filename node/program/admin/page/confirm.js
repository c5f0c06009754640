// @ts-check
/**
 * The dialog that asks before a change, and then follows it to its end. The question is put afresh with every status,
 * so that what is agreed to is what is so.
 */
import { Refusal } from "./api.js";
import { notify, setPress } from "./buttons.js";
import { latest } from "./cluster.js";
import { find, setText, showLines, showOptions } from "./dom.js";
import * as format from "./format.js";

/**
 * @typedef {object} Question
 * @property {string} effect
 * @property {string} [warning]
 * @property {string} [obstacle] Why it cannot be done now.
 * @property {string} [waiver] What the operator must tick first.
 * @property {number} [stake] How many flowfiles it gives up. Infinity if that is unknown.
 * @property {string[]} [choices] The queues from which the operator picks one.
 */

/**
 * @typedef {object} Outcome
 * @property {string} text
 * @property {import("./dom.js").Tone} [tone]
 * @property {string[]} [details]
 * @property {number} [progress] From 0 to 1, or NaN while it goes on and there is no telling.
 * @property {() => Outcome} [next] If it goes on, this tells from a later status how far it is.
 */

/**
 * @typedef {object} Errand
 * @property {string} verb
 * @property {string} subject
 * @property {string} [choice] The one that is picked at first.
 * @property {(leastStake: number) => Question} question The node may have named a higher stake than the status.
 * @property {(agreed: Question, choice: string) => Promise<Outcome>} run
 */

/** @type {HTMLDialogElement} */
const dialog = find("#action");
/** @type {HTMLProgressElement} */
const progress = find("#action-progress");
/** @type {HTMLInputElement} */
const waiverBox = find("#action-waiver input");
/** @type {HTMLSelectElement} */
const choice = find("#action-choice select");
const closeButton = find("#action-close");
const confirmButton = find("#action-confirm");

/**
 * @typedef {object} Sitting
 * @property {Errand} errand
 * @property {Question} question As it is on show.
 * @property {number} knownStake What the operator is taken to have read.
 * @property {number} slack By how much that may grow before the question is put again.
 * @property {number} leastStake
 * @property {?Outcome} outcome Null while the question is open.
 * @property {number} answeredMs A status from before the answer may not show the change yet.
 */

/** @type {?Sitting} */
let sitting = null;

/** @param {Sitting} mine */
function showStage({ errand, question, outcome }) {
  const isAsking = outcome === null;
  setText(find("#action-title"), `${errand.verb} ${errand.subject}${isAsking ? "?" : ""}`);
  setText(closeButton, isAsking ? "Cancel" : "Close");
  find("#action-question").hidden = confirmButton.hidden = !isAsking;
  waiverBox.required = question.waiver !== undefined;
  choice.required = question.choices !== undefined;
  find("#action-waiver").hidden = !waiverBox.required;
  find("#action-choice").hidden = !choice.required;
}

/** @param {Outcome} outcome */
function showOutcome({ text, tone, details = [], progress: fraction }) {
  setText(find("#action-outcome"), text, tone);
  showLines(
    find("#action-details"),
    details.map((detail) => ({ text: detail })),
  );
  progress.hidden = fraction === undefined;
  if (fraction === undefined || Number.isNaN(fraction)) progress.removeAttribute("value");
  else progress.value = fraction;
}

/** @param {number} from @param {number} to */
function showGrowth(from, to) {
  const now = to === Infinity ? "an unknown number" : format.count(to);
  showOutcome({ text: `That has grown from ${format.flowfiles(from)} to ${now}. Confirm again if you still mean it.`, tone: "warn" });
}

/** @param {string | undefined} text @returns {string | undefined} */
function withoutFigures(text) {
  return text?.replace(/[\d,]+ flowfiles?/g, "");
}

/** @param {Sitting} mine */
function showQuestion(mine) {
  const [before, question] = [mine.question, mine.errand.question(mine.leastStake)];
  const hasGrown = (question.stake ?? 0) > (before.stake ?? 0);
  const obstacle = latest.loss ?? question.obstacle;

  mine.question = question;
  if (waiverBox.checked && hasGrown) showGrowth(before.stake ?? 0, question.stake ?? 0);
  if (hasGrown || withoutFigures(question.waiver) !== withoutFigures(before.waiver)) waiverBox.checked = false;
  setText(find("#action-effect"), question.effect);
  setText(find("#action-warning"), format.join(" ", question.warning, obstacle), obstacle === undefined ? "warn" : "bad");
  setText(find("#action-waiver span"), question.waiver ?? "");
  showOptions(choice, "Choose a queue", question.choices ?? []);
  setText(confirmButton, mine.errand.verb, question.waiver === undefined && question.stake === undefined ? undefined : "bad");
  setPress(confirmButton, obstacle, () => {}); // The form is submitted, once the browser has checked it.
  showStage(mine);
}

/** @param {Errand} errand */
export function askFirst(errand) {
  const question = errand.question(0);
  sitting = { errand, question, knownStake: question.stake ?? 0, slack: 0, leastStake: 0, outcome: null, answeredMs: 0 };
  waiverBox.checked = false;
  showOutcome({ text: "" });
  showQuestion(sitting);
  choice.value = question.choices?.find((name) => name === errand.choice) ?? "";
  dialog.showModal();
  closeButton.focus();
}

/** @param {Sitting} mine @param {number} stranded What the node says that a removal would strand. */
function askAgain(mine, stranded) {
  mine.outcome = null;
  mine.leastStake = stranded;
  showGrowth(mine.question.stake ?? 0, stranded);
  waiverBox.checked = false;
  showQuestion(mine);
}

/** @param {SubmitEvent} event */
async function carryOut(event) {
  event.preventDefault();
  const mine = sitting;
  if (mine === null || mine.outcome !== null) return;
  const { stake = 0, waiver } = mine.question;
  if (waiver === undefined && stake > mine.knownStake + mine.slack) {
    showGrowth(mine.knownStake, stake);
    mine.knownStake = mine.slack = stake; // With no slack, a queue that is filling could never be purged.
    return;
  }
  closeButton.focus();
  showOutcome((mine.outcome = { text: "Asking the cluster…", progress: NaN }));
  showStage(mine);
  try {
    mine.outcome = await mine.errand.run(mine.question, choice.value);
  } catch (error) {
    if (sitting === mine && error instanceof Refusal && error.stranded !== undefined) return askAgain(mine, error.stranded);
    const silence = "The node has not answered. See on the page whether the change was made.";
    mine.outcome = { text: error instanceof Refusal ? error.message : silence, tone: "bad" };
  }
  mine.answeredMs = performance.now();
  // A refusal, or what a purge has left, is told even if the dialog was closed meanwhile.
  if (sitting === mine) showOutcome(mine.outcome);
  else if (mine.outcome.next === undefined) notify(format.join(" ", mine.outcome.text, ...(mine.outcome.details ?? [])));
}

export function updateConfirmation() {
  if (sitting === null) return;
  if (sitting.outcome === null) return showQuestion(sitting);
  if (sitting.outcome.next === undefined) return;
  if (latest.loss !== undefined) showOutcome({ text: latest.loss, tone: "bad" });
  else if (latest.askedMs > sitting.answeredMs) showOutcome((sitting.outcome = sitting.outcome.next()));
}

find("form", dialog).addEventListener("submit", carryOut);
closeButton.addEventListener("click", () => dialog.close());
dialog.addEventListener("close", () => {
  if (!dialog.open) sitting = null; // The event is queued, so it may come after the next opening.
});
