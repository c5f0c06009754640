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

/** @param {number} seconds @returns {string} */
export function duration(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${count(Math.floor(seconds / 86400))} days`;
}

/** @param {number} ms @returns {string} */
export function age(ms) {
  return ms < 1000 ? "just now" : `${duration(ms / 1000)} ago`;
}

/** @param {Date} date @returns {string} In the reader's zone, with the day unless it is today. */
export function time(date) {
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}

/** @param {string[]} all @returns {string} The first few. */
export function names(all) {
  return LIST.format(all.length > 4 ? [...all.slice(0, 3), `${all.length - 3} more`] : all);
}

/** @param {string} text From a node. It may begin with a name, which must get no capital. @returns {string} */
export function sentence(text) {
  const begun = text.replace(/^t(?=(he|his|here) )/, "T");
  return /[.!?]$/.test(text) ? begun : `${begun}.`;
}

/** @param {string} separator @param {unknown[]} parts @returns {string} Those that are there. */
export function join(separator, ...parts) {
  return parts.filter(Boolean).join(separator);
}

/** @param {Uint8Array} content @param {number} width @returns {string} Lines of an offset, `width` bytes, and those as ASCII. */
export function hexdump(content, width) {
  const lines = [];
  for (let offset = 0; offset < content.length; offset += width) {
    const row = [...content.subarray(offset, offset + width)];
    const digits = row.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const letters = row.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".")).join("");
    lines.push(`${offset.toString(16).padStart(4, "0")}  ${digits.padEnd(3 * width)} ${letters}`);
  }
  return lines.join("\n");
}
