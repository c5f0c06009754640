// @ts-check
/** The table of ZooKeeper's servers, and what the removal of a member would do to them. */
import { copier, find, setText, showList } from "./dom.js";

/**
 * @typedef {{address: string, node: ?string, mode: string, serving: boolean, votes: boolean, note: ?string}} Server
 * @typedef {object} Ensemble
 * @property {"unknown" | "healthy" | "degraded" | "halted"} state
 * @property {number} voters
 * @property {number} serving
 * @property {number} needed
 * @property {string} summary
 * @property {Server[]} servers
 */

const createRow = copier("#server-row");

/** @param {?Ensemble} ensemble */
export function showEnsemble(ensemble) {
  find("#zookeeper").hidden = ensemble === null;
  if (ensemble === null) return;
  showList(
    find("#servers"),
    ensemble.servers,
    (server) => server.address,
    createRow,
    (row, server) => {
      setText(find(".name", row), server.address);
      setText(find(".state", row), server.mode, server.serving ? "good" : server.mode === "unknown" ? "idle" : "bad");
      setText(find(".note", row), server.note === null ? "" : `It ${server.note}.`);
      setText(find(".node", row), server.node ?? "–");
    },
  );
  setText(find("#zookeeper-note"), `${ensemble.summary}.`);
}

/**
 * @param {?Ensemble} ensemble @param {string} id
 * @returns {{text: string, halts: boolean}} The text is empty if that member runs no server.
 */
export function lossOf(ensemble, id) {
  const server = ensemble?.servers.find((each) => each.node === id);
  if (ensemble === null || server === undefined) return { text: "", halts: false };
  const left = ensemble.serving - Number(server.serving && server.votes);
  return {
    text: ` Without its server, ZooKeeper has ${left} of ${ensemble.voters} serving, and needs ${ensemble.needed}.`,
    halts: left < ensemble.serving && left < ensemble.needed,
  };
}
