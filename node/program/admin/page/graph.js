// @ts-check
/** Draws the flow. Processors and queues are buttons, which the browser sizes to their text, over the edges in SVG. */
import { setPress } from "./buttons.js";
import { isLong, latest, queuesInUse } from "./cluster.js";
import { copier, find, plain, setBar, setText, setTone, showList, svgMaker } from "./dom.js";
import * as format from "./format.js";
import { BOX_GAP, LAYER_GAP, arrange, plan } from "./layout.js";
import { openListing } from "./listing.js";
import { goToProcessor, healthOf, kindOf } from "./processors.js";
import { conditionOf } from "./queues.js";

/** @typedef {import("./layout.js").Pair} Pair */
/** @typedef {import("./layout.js").Edge & {isFailure: boolean}} Edge */

/**
 * @typedef {object} Box
 * @property {"processor" | "queue"} kind
 * @property {string} name
 * @property {string} figure
 * @property {string} detail
 * @property {string} condition
 * @property {import("./dom.js").Tone} [tone]
 * @property {number} [fullness]
 */

const BOX_WIDTH_MIN = 124;
const BOX_WIDTH_MAX = 200;
const SCALE_MIN = 0.78;
const LANES_WIDTH = 2 * BOX_GAP; // Kept free for edges that pass a full layer.
const WINDOW_HEIGHT = 760;

const view = find("#flow");
const canvas = find("#flow-canvas");
const boxList = find("#flow-boxes");
const edgeList = find("#flow-edges");
const wholeButton = find("#flow-whole");
const createBox = copier("#flow-box");

let arranged = ""; // All that the present layout was made from.
/** @type {?Element} The box to which the window last moved. */
let sought = null;

/** @param {import("./api.js").Processor} processor @returns {Box} */
function boxOfProcessor(processor) {
  const { state, tone, isAmiss } = healthOf(processor);
  const amiss = processor.nodes.filter((instance) => healthOf(processor, instance).state === state);
  const where = amiss.length === 1 && !isLong(amiss[0].id) ? amiss[0].id : `${amiss.length} of ${processor.nodes.length} nodes`;
  const seconds = Math.max(0, ...amiss.map((instance) => instance.trouble_s));
  const condition = format.join(
    " ",
    state !== "running" && state,
    isAmiss && `on ${where}`,
    seconds > 0 && `for ${format.duration(seconds)}`,
  );
  return { kind: "processor", name: processor.name, figure: format.rate(processor.rate), detail: kindOf(processor), condition, tone };
}

/** @param {import("./api.js").Queue} queue @returns {Box} */
function boxOfQueue(queue) {
  const { text = "", tone = undefined } = conditionOf(queue) ?? {};
  const detail = queue.queued > 0 && queue.oldest_age_s > 1 ? `oldest ${format.duration(queue.oldest_age_s)}` : queue.strategy;
  return {
    kind: "queue",
    name: queue.name,
    figure: `${format.count(queue.queued)} queued`,
    detail,
    condition: text,
    tone,
    fullness: queue.fullness,
  };
}

/** @returns {{boxes: Box[], edges: Edge[]}} */
function graphOfFlow() {
  const { processors } = latest.status;
  const queues = queuesInUse();
  const indices = new Map(queues.map((queue, index) => [queue.name, processors.length + index]));
  /** @type {(name: ?string) => number} */
  const indexOf = (name) => indices.get(name ?? "") ?? -1;
  const edges = processors.flatMap(({ from, to, failure }, index) => [
    { from: indexOf(from), to: index, isFailure: false },
    ...[...new Set(to)].map((name) => ({ from: index, to: indexOf(name), isFailure: false })),
    { from: index, to: indexOf(failure), isFailure: true },
  ]);
  return {
    boxes: [...processors.map(boxOfProcessor), ...queues.map(boxOfQueue)],
    edges: edges.filter(({ from, to }) => from >= 0 && to >= 0),
  };
}

/** @param {Box[]} boxes @param {Edge[]} edges @param {number} index @returns {string} What the eye gets from the drawing. */
function describe(boxes, edges, index) {
  const { kind, name, figure, detail, condition } = boxes[index];
  /** @type {(lead: string, ends: number[]) => string} */
  const list = (lead, ends) => (ends.length === 0 ? "" : `${lead} ${ends.map((end) => boxes[end].name).join(", ")}`);
  const leaving = edges.filter(({ from }) => from === index);
  return format.join(
    ". ",
    format.join(", ", `${kind === "queue" ? "Queue" : "Processor"} ${name}`, condition, figure, detail),
    list(
      "From",
      edges.filter(({ to }) => to === index).map(({ from }) => from),
    ),
    list(
      "To",
      leaving.filter(({ isFailure }) => !isFailure).map(({ to }) => to),
    ),
    list(
      "Failures to",
      leaving.filter(({ isFailure }) => isFailure).map(({ to }) => to),
    ),
  );
}

/** @param {HTMLElement} button @param {Box} box */
function showBox(button, { kind, name, figure, detail, condition, tone, fullness }) {
  button.dataset.kind = kind;
  setTone(button, tone);
  button.classList.toggle("amiss", tone === "warn" || tone === "bad");
  setText(find(".name", button), name);
  setText(find(".detail", button), detail);
  setText(find(".figure", button), figure);
  setText(find(".condition", button), condition, tone);
  setBar(find(".bar", button), fullness ?? 0, tone ?? "busy");
  setPress(button, undefined, () => (kind === "queue" ? openListing(name) : goToProcessor(name)));
}

/**
 * From left to right where that fits, if need be a little smaller, and otherwise from the top down, with as many boxes abreast as fit.
 * @param {number} count @param {Edge[]} edges @param {number} width
 */
function chooseShape(count, edges, width) {
  const unbounded = plan(count, edges, Infinity);
  const layerCount = Math.max(0, ...unbounded.layers) + 1;
  const boxWidth = Math.min(Math.max((width + LAYER_GAP) / layerCount - LAYER_GAP, BOX_WIDTH_MIN), BOX_WIDTH_MAX);
  const scale = Math.min(width / (layerCount * (boxWidth + LAYER_GAP) - LAYER_GAP), 1);
  if (scale >= SCALE_MIN) return { isSideways: true, layering: unbounded, boxWidth, scale };

  const room = width - LANES_WIDTH + BOX_GAP;
  const capacity = Math.max(1, Math.floor(room / (BOX_WIDTH_MIN + BOX_GAP)));
  return {
    isSideways: false,
    layering: plan(count, edges, capacity),
    boxWidth: Math.min(room / capacity - BOX_GAP, BOX_WIDTH_MAX),
    scale: 1,
  };
}

/** @param {Pair[]} route @param {(pair: Pair) => string} spell @returns {string} Straight through a layer, and curved between two. */
function outline(route, spell) {
  return route
    .map((point, index) => {
      if (index === 0 || index % 2 === 1) return `${index === 0 ? "M" : "L"}${spell(point)}`;
      const along = (route[index - 1].along + point.along) / 2;
      return `C${spell({ ...route[index - 1], along })} ${spell({ ...point, along })} ${spell(point)}`;
    })
    .join("");
}

export function showFlow() {
  const { boxes, edges } = graphOfFlow();
  find("#flow-card").hidden = boxes.length === 0;
  const width = view.clientWidth - 2 * parseFloat(getComputedStyle(view).paddingLeft);
  const { isSideways, layering, boxWidth, scale } = chooseShape(boxes.length, edges, width);
  /** @type {HTMLElement[]} */
  const buttons = [];

  canvas.style.setProperty("--box-width", `${Math.floor(boxWidth)}px`);
  showList(
    boxList,
    layering.groups.flat(),
    (index) => `${boxes[index].kind} ${boxes[index].name}`,
    createBox,
    (button, index) => {
      showBox((buttons[index] = button), boxes[index]);
      button.dataset.index = String(index);
      button.setAttribute("aria-label", plain(describe(boxes, edges, index)));
    },
  );
  if (find('[tabindex="0"]', boxList) === null) boxList.firstElementChild?.setAttribute("tabindex", "0");

  /** @type {(x: number, y: number) => Pair} */
  const toPair = (x, y) => (isSideways ? { along: x, across: y } : { along: y, across: x });
  /** @type {(pair: Pair) => number[]} */
  const toPoint = ({ along, across }) => (isSideways ? [along, across] : [across, along]).map(Math.round);
  const sizes = buttons.map((button) => toPair(button.offsetWidth, button.offsetHeight));
  const basis = JSON.stringify([width, sizes, edges, boxes.map((box) => box.name)]);
  if (basis === arranged) return showWindow();
  arranged = basis;

  const { size, corners, routes } = arrange(layering, sizes, edges, isSideways ? Infinity : width);
  canvas.style.setProperty("--scale", String(scale));
  [canvas.style.width, canvas.style.height] = toPoint(size).map((length) => `${Math.floor(length * scale)}px`);
  buttons.forEach(({ style }, index) => ([style.left, style.top] = toPoint(corners[index]).map((length) => `${length}px`)));
  showList(edgeList, [...edges.keys()], String, svgMaker("path"), (path, index) => {
    path.setAttribute(
      "d",
      outline(routes[index], (pair) => toPoint(pair).join(" ")),
    );
    path.classList.toggle("failure", edges[index].isFailure);
    path.dataset.ends = `${edges[index].from} ${edges[index].to}`;
  });
  showWindow();
}

/** A tall drawing is seen through a window, which moves to a new fault unless the operator is at work in it. */
function showWindow() {
  const goal = find('.amiss[data-tone="bad"]', boxList) ?? find(".amiss", boxList) ?? find("button", boxList);
  wholeButton.hidden = canvas.offsetHeight <= WINDOW_HEIGHT;
  view.style.maxHeight = wholeButton.hidden || wholeButton.ariaExpanded === "true" ? "" : `${WINDOW_HEIGHT}px`;
  if (goal === null || goal === sought || view.matches(":hover, :focus-within")) return;
  sought = goal;
  view.scrollTop += goal.getBoundingClientRect().top - view.getBoundingClientRect().top - WINDOW_HEIGHT / 2;
}

/** @param {Event} event Marks the edges of the box that it is on. */
function trace({ target }) {
  const index = /** @type {Element} */ (target).closest("button")?.dataset.index ?? "";
  for (const path of edgeList.querySelectorAll("path")) path.classList.toggle("traced", path.dataset.ends?.split(" ").includes(index));
}

/** @param {KeyboardEvent} event The drawing is one stop for the Tab key, however large, and the arrows go through it. */
function step(event) {
  const { previousElementSibling: previous, nextElementSibling: next } = /** @type {Element} */ (event.target);
  const { firstElementChild: Home, lastElementChild: End } = boxList;
  const goal = { ArrowLeft: previous, ArrowUp: previous, ArrowRight: next, ArrowDown: next, Home, End }[event.key];
  if (goal === undefined || event.altKey) return;
  event.preventDefault();
  /** @type {?HTMLElement} */ (goal)?.focus();
}

boxList.addEventListener("keydown", step);
boxList.addEventListener("focusin", (event) => {
  for (const button of boxList.querySelectorAll("button")) button.tabIndex = button === event.target ? 0 : -1;
  trace(event);
});
wholeButton.addEventListener("click", () => {
  const isWhole = wholeButton.ariaExpanded !== "true";
  wholeButton.ariaExpanded = String(isWhole);
  setText(wholeButton, isWhole ? "Show less" : "Show all");
  showWindow();
});
view.addEventListener("pointerover", trace);
addEventListener("resize", () => view.offsetParent !== null && showFlow());
