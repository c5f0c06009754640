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

/** @param {HTMLElement} element @param {string} text @param {Tone} [tone] */
export function setText(element, text, tone) {
  if (element.textContent !== text) element.textContent = text;
  if (tone === undefined) delete element.dataset.tone;
  else element.dataset.tone = tone;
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

/** @param {HTMLElement | SVGElement} element @param {number} index Of a member, in the status. */
export function setColour(element, index) {
  element.dataset.colour = String(index % 8);
}
