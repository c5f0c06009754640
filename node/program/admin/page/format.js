// @ts-check
/** Figures, spelt as the commands spell them. */

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const ROUGH = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const LIST = new Intl.ListFormat("en-GB");
const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

/** @param {number} number @returns {string} */
export function count(number) {
  return WHOLE.format(number);
}

/** @param {number} number @returns {string} */
export function flowfiles(number) {
  return `${count(number)} ${number === 1 ? "flowfile" : "flowfiles"}`;
}

/** @param {number} number @returns {string} */
export function bytes(number) {
  let unit = 0;
  for (; number >= 1024 && unit < UNITS.length - 1; unit++) number /= 1024;
  return `${ROUGH.format(number)} ${UNITS[unit]}`;
}

/** @param {number} number A second. @returns {string} */
export function rate(number) {
  return `${ROUGH.format(number)}/s`;
}

/** @param {number} number A second. @returns {string} */
export function byteRate(number) {
  return `${bytes(number)}/s`;
}

/** @param {number} ms @returns {string} */
export function age(ms) {
  const seconds = Math.floor(ms / 1000);
  if (seconds < 1) return "just now";
  if (seconds < 120) return `${seconds} s ago`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min ago` : `${count(Math.floor(seconds / 3600))} h ago`;
}

/** @param {Date} date @returns {string} In the reader's zone, with the day unless it is today. */
export function time(date) {
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}

/** @param {string[]} all @returns {string} The first few. */
export function names(all) {
  return LIST.format(all.length > 4 ? [...all.slice(0, 3), `${all.length - 3} more`] : all);
}
