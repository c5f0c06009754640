// @ts-check
/** Turns the members' counts into rates, and draws them stacked: a band is a node, and the top is the cluster. */
import { copier, find, setColour, setText, showList, svgMaker } from "./dom.js";
import * as format from "./format.js";

/** @typedef {import("./api.js").Member} Member */
/** @typedef {"put" | "put_bytes" | "acked" | "acked_bytes" | "received"} Measure */
/** @typedef {{timeMs: number, members: Map<string, Member>}} Reading */

const SPAN_MS = 60000;
const GAP_MS = 5000; // Readings further apart than this are not joined.
const SMOOTHING_COUNT = 3; // A rate is taken over so many readings.
const DELAY_MS = 400; // The longest that a count takes to arrive. It is less than the time between readings.
const WIDTH = 1000;
const HEIGHT = 100;

/** @type {Reading[][]} Unbroken runs, oldest first. */
let runs = [];

/** @type {HTMLFormElement} */
const choice = find("#measure");
const createLegendRow = copier("#legend-row");

/**
 * By the member's own clock, so that it does not matter when its heartbeats arrived. But a count that changes is
 * sent at once, so a longer silence is time in which nothing was done.
 * @param {Reading[]} run @param {number} index @param {string} id @param {Measure} measure @returns {number}
 */
function rateAt(run, index, id, measure) {
  const [first, last] = [run[Math.max(0, index - SMOOTHING_COUNT)], run[index]];
  const [before, now] = [first.members.get(id), last.members.get(id)];
  if (before === undefined || now === undefined || first === last) return 0;
  const watchedMs = last.timeMs - first.timeMs;
  const hasRestarted = now.uptime_ms < before.uptime_ms || now[measure] < before[measure];
  const gain = hasRestarted ? now[measure] : now[measure] - before[measure];
  const countedMs = hasRestarted ? now.uptime_ms : now.uptime_ms - before.uptime_ms;
  return (gain * 1000) / Math.max(countedMs, watchedMs - DELAY_MS);
}

/** @param {number[]} numbers @returns {number} */
export function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

/** @param {Measure} measure @returns {number[]} Of each member, in the latest reading. */
export function presentRates(measure) {
  const run = runs[runs.length - 1];
  return [...run[run.length - 1].members.keys()].map((id) => rateAt(run, run.length - 1, id, measure));
}

/** @param {number} peak @param {boolean} isBytes @returns {number} A round number above it, with a round half. */
function scaleTop(peak, isBytes) {
  const least = Math.max(peak * 1.05, 10);
  if (isBytes) return 2 ** Math.ceil(Math.log2(least));
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * ([1, 2, 3, 4, 6, 8].find((step) => step * decade >= least) ?? 10);
}

/**
 * @param {Reading[]} run @param {string[]} ids @param {Measure} measure
 * @returns {{timeMs: number, edges: number[]}[]} The edges of the bands from 0 up. The first reading has no rate.
 */
function stack(run, ids, measure) {
  return run.slice(1).map(({ timeMs }, index) => {
    let height = 0;
    return { timeMs, edges: [0, ...ids.map((id) => (height += rateAt(run, index + 1, id, measure)))] };
  });
}

function draw() {
  const latest = runs[runs.length - 1].slice(-1)[0];
  const ids = [...latest.members.keys()];
  const chosen = new FormData(choice);
  const hasBytes = chosen.get("event") !== "received";
  const measure = /** @type {Measure} */ (`${chosen.get("event")}${hasBytes ? chosen.get("unit") : ""}`);
  const isBytes = measure.endsWith("_bytes");
  const spell = isBytes ? format.byteRate : format.rate;
  const stacks = runs.map((run) => stack(run, ids, measure)).filter((columns) => columns.length > 0);
  const top = scaleTop(Math.max(0, ...stacks.flat().map(({ edges }) => edges[ids.length])), isBytes);

  /** @type {(edge: number) => (column: {timeMs: number, edges: number[]}) => string} */
  const pointOn = (edge) => (column) =>
    `${WIDTH * (1 - (latest.timeMs - column.timeMs) / SPAN_MS)} ${HEIGHT * (1 - column.edges[edge] / top)}`;
  showList(find("#bands"), ids, String, svgMaker("path"), (band, _, index) => {
    const outlines = stacks.map((columns) => [...columns.map(pointOn(index + 1)), ...columns.map(pointOn(index)).reverse()]);
    band.setAttribute("d", outlines.map((points) => `M${points.join("L")}Z`).join(""));
    setColour(band, index);
  });
  find("#unit").classList.toggle("absent", !hasBytes);
  setText(find("#scale-top"), spell(top));
  setText(find("#scale-middle"), spell(top / 2));

  const rates = presentRates(measure);
  showList(find("#legend"), ids, String, createLegendRow, (row, id, index) => {
    setText(find(".name", row), id);
    setText(find("b", row), spell(rates[index]));
    setColour(row, index);
  });
}

/** @param {Member[]} members */
export function showThroughput(members) {
  const timeMs = performance.now();
  const keptFromMs = timeMs - SPAN_MS - GAP_MS;
  runs = runs.map((run) => run.filter((reading) => reading.timeMs > keptFromMs)).filter((run) => run.length > 0);
  if (timeMs - (runs.at(-1)?.at(-1)?.timeMs ?? -Infinity) > GAP_MS) runs.push([]);
  runs[runs.length - 1].push({ timeMs, members: new Map(members.map((member) => [member.id, member])) });
  draw();
}

choice.addEventListener("change", draw);
