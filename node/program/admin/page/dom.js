// @ts-check
/**
 * Changes the page in place, and only where it differs, so that focus and selection outlast a refresh.
 * Whatever comes from the cluster enters as text: the page's policy forbids every way to make markup of a string.
 */

/** @typedef {"good" | "busy" | "warn" | "bad" | "idle"} Tone */

/**
 * @template {Element} [Found=HTMLElement]
 * @param {string} selector @param {ParentNode} [within] @returns {Found}
 */
export function find(selector, within = document) {
  return /** @type {Found} */ (within.querySelector(selector));
}

/** Characters that show as nothing, and may reorder or hide what follows. */
const UNSEEN = /[\p{Bidi_Control}\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u2028\u2029\ufeff]/gu;

/** The blocks of the scripts that are written from right to left. */
const LEFTWARD = /[\u0590-\u061b\u061d-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;

const ISOLATED = new RegExp(`(${UNSEEN.source}|${LEFTWARD.source}(?:[ \\u200c\\u200d-]?${LEFTWARD.source})*)`, "u");

/** @param {string} character @returns {string} Such as U+202E. */
function codeOf(character) {
  return `U+${character.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
}

/** @param {string} text @returns {string} For where no element can go, such as a title or an option. */
export function plain(text) {
  return text.replace(UNSEEN, (character) => `<${codeOf(character)}>`);
}

/**
 * A sentence from a node does not say where the names in it begin and end. So whatever could reorder its neighbours
 * is isolated, wherever it stands.
 * @param {string} text @returns {(string | Element)[]}
 */
function isolate(text) {
  return text.split(ISOLATED).map((part, index) => {
    if (index % 2 === 0) return part;
    const island = document.createElement("bdi");
    island.textContent = part;
    if (!LEFTWARD.test(part)) island.dataset.code = codeOf(part);
    return island;
  });
}

/** @param {HTMLElement | SVGElement} element @param {Tone} [tone] */
export function setTone(element, tone) {
  if (tone === undefined) delete element.dataset.tone;
  else if (element.dataset.tone !== tone) element.dataset.tone = tone;
}

/** @param {HTMLElement} element @param {string} text @param {Tone} [tone] */
export function setText(element, text, tone) {
  if (element.textContent !== text) element.replaceChildren(...isolate(text));
  setTone(element, tone);
}

/** @param {HTMLElement} bar @param {number} fraction @param {Tone} tone */
export function setBar(bar, fraction, tone) {
  bar.style.setProperty("--filled", `${Math.round(Math.min(fraction, 1) * 100)}%`);
  setTone(bar, tone);
}

/** @param {string} name @returns {() => SVGElement} */
export function svgMaker(name) {
  return () => document.createElementNS("http://www.w3.org/2000/svg", name);
}

/** @param {string} selector Of a template. @returns {() => HTMLElement} */
export function copier(selector) {
  const template = /** @type {HTMLTemplateElement} */ (find(selector));
  return () => /** @type {HTMLElement} */ (find("*", template.content).cloneNode(true));
}

/** @type {WeakMap<Element, string>} */
const keys = new WeakMap();

/**
 * Gives `parent` a child for each item. One whose key stays is kept.
 * @template Item
 * @template {Element} Child
 * @param {Element} parent
 * @param {Item[]} items
 * @param {(item: Item) => string} keyOf
 * @param {() => Child} create
 * @param {(child: Child, item: Item, index: number) => void} update
 */
export function showList(parent, items, keyOf, create, update) {
  const wanted = new Set(items.map(keyOf));
  const kept = new Map();
  for (const child of [...parent.children]) {
    const key = keys.get(child) ?? "";
    if (wanted.has(key) && !kept.has(key)) kept.set(key, child);
    else child.remove();
  }
  items.forEach((item, index) => {
    const key = keyOf(item);
    const child = kept.get(key) ?? create();
    kept.delete(key);
    keys.set(child, key);
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
    update(child, item, index);
  });
}

/** @param {Element} parent @param {{text: string, tone?: Tone}[]} lines */
export function showLines(parent, lines) {
  const create = () => document.createElement("li");
  showList(parent, [...lines.keys()], String, create, (item, index) => setText(item, lines[index].text, lines[index].tone));
}

/** @param {HTMLSelectElement} select @param {string} first The option with no value. @param {string[]} names */
export function showOptions(select, first, names) {
  showList(
    select,
    ["", ...names],
    String,
    () => new Option(),
    (option, name) => {
      option.value = name;
      setText(option, plain(name || first));
    },
  );
}

/** @param {HTMLElement | SVGElement} element @param {number} index Of a member, in the status. */
export function setColour(element, index) {
  element.dataset.colour = String(index % 8);
}
