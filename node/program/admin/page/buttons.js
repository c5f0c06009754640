// @ts-check
/** Buttons that say why they do not apply, and the notice in which they say it. */
import { latest } from "./cluster.js";
import { find, plain, setText } from "./dom.js";

/** @typedef {{label: string, subject?: string, obstacle?: string, press: () => void}} Offer */

const notice = find("#notice");

/** @param {string} text It stays until the next key or touch. */
export function notify(text) {
  // All that is outside the topmost dialog is behind it, and hidden from screen readers.
  ([...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body).append(notice);
  setText(notice, text);
}

/**
 * One that does not apply is not disabled, since it could then be neither focused nor pressed for its reason.
 * Without contact, none applies.
 * @param {HTMLElement} button @param {string | undefined} ownObstacle @param {() => void} press
 */
export function setPress(button, ownObstacle, press) {
  const obstacle = latest.loss ?? ownObstacle;
  button.setAttribute("aria-disabled", String(obstacle !== undefined));
  button.onclick = (event) => {
    if (obstacle === undefined) return press();
    event.preventDefault();
    notify(obstacle);
  };
}

/** @param {HTMLElement} parent @param {Offer[]} offers One for each of its buttons. */
export function showButtons(parent, offers) {
  const buttons = parent.querySelectorAll("button");
  offers.forEach(({ label, subject, obstacle, press }, index) => {
    setText(buttons[index], label);
    if (subject !== undefined) buttons[index].setAttribute("aria-label", plain(`${label} ${subject}`));
    setPress(buttons[index], obstacle, press);
  });
}

for (const type of ["keydown", "pointerdown", "close"]) addEventListener(type, () => setText(notice, ""), { capture: true });
