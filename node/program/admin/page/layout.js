// @ts-check
/**
 * Lays a directed graph out in layers. It knows nothing of the page: `along` is the way that the edges point, and
 * `across` the other way, so the same layout serves from left to right and from the top down.
 */

/** @typedef {{along: number, across: number}} Pair A place or a size. */
/** @typedef {{from: number, to: number}} Edge By the indices of two boxes. */

/**
 * @typedef {object} Vertex A box, or the lane by which edges pass through a layer.
 * @property {number} layer
 * @property {Pair} size
 * @property {number} middle Across.
 * @property {Vertex[]} before
 * @property {Vertex[]} after
 */

/**
 * @typedef {object} Plan
 * @property {number[][]} groups The connected parts, with their boxes in the order in which to read them.
 * @property {number[]} layers Of each box.
 */

export const LAYER_GAP = 32;
export const BOX_GAP = 14;
const GROUP_GAP = 24;
const SWEEP_COUNT = 8;
const LANE_WEIGHT = 0.02; // Against a box's 1, so that an edge bends before a row of boxes does.
const ARROW_LENGTH = 9;
const RETURN_SHIFT = 14; // An edge that closes a cycle meets its boxes off their middles, clear of the others.

/** @param {number} count @param {Edge[]} edges @param {"from" | "to"} end @returns {number[][]} The other ends, by that one. */
function neighbours(count, edges, end) {
  const lists = Array.from({ length: count }, () => /** @type {number[]} */ ([]));
  for (const edge of edges) lists[edge[end]].push(end === "from" ? edge.to : edge.from);
  return lists;
}

/** @param {number[]} starts @param {(box: number) => number[]} nextOf @param {Set<number>} seen @returns {number[]} Each after all that it leads to. */
function walk(starts, nextOf, seen) {
  /** @type {number[]} */
  const finished = [];
  /** @param {number} box */
  const visit = (box) => {
    if (seen.has(box)) return;
    seen.add(box);
    nextOf(box).forEach(visit);
    finished.push(box);
  };
  starts.forEach(visit);
  return finished;
}

/**
 * Puts each box in a layer after those that lead to it, but for the edges that close a cycle.
 * @param {number} count @param {Edge[]} edges @param {number} capacity The most boxes in a layer. @returns {Plan}
 */
export function plan(count, edges, capacity) {
  const [after, before] = [neighbours(count, edges, "from"), neighbours(count, edges, "to")];
  const grouped = new Set();
  const layers = Array(count).fill(-1);

  const groups = [...layers.keys()].flatMap((first) => {
    const members = walk([first], (box) => [...after[box], ...before[box]], grouped).sort((one, other) => one - other);
    const sources = members.filter((box) => before[box].length === 0).reverse();
    const order = walk([...sources, ...members], (box) => [...after[box]].reverse(), new Set()).reverse();
    /** @type {number[]} */
    const filled = [];
    /** @type {(box: number, layer: number) => void} */
    const put = (box, layer) => void (filled[(layers[box] = layer)] = (filled[layer] ?? 0) + 1);

    for (const box of order) {
      let layer = Math.max(-1, ...before[box].map((other) => layers[other])) + 1;
      while (filled[layer] >= capacity) layer++;
      put(box, layer);
    }
    // A source that joins late stands by what it feeds.
    for (const box of sources.filter((each) => after[each].length > 0)) {
      const layer = Math.min(...after[box].map((other) => layers[other])) - 1;
      if (filled[layer] >= capacity) continue;
      filled[layers[box]]--;
      put(box, layer);
    }
    return order.length === 0 ? [] : [order];
  });
  return { groups, layers };
}

/**
 * Gives an edge a lane in each layer that it passes. Those that leave one box, or meet in one, share their lanes.
 * @param {Vertex[]} boxes @param {Edge[]} edges @param {(lane: Vertex, box: number) => void} add
 * @returns {Vertex[][]} The vertices on each edge, from the earlier layer to the later.
 */
function route(boxes, edges, add) {
  const [after, before] = [neighbours(boxes.length, edges, "from"), neighbours(boxes.length, edges, "to")];
  /** @type {Map<string, Vertex>} */
  const lanes = new Map();

  return edges.map(({ from, to }) => {
    const isReturn = boxes[from].layer > boxes[to].layer;
    const [first, last] = isReturn ? [boxes[to], boxes[from]] : [boxes[from], boxes[to]];
    const trunk = `${isReturn} ${after[from].length > before[to].length ? `from ${from}` : `to ${to}`}`;
    const path = [first];
    for (let layer = first.layer + 1; layer < last.layer; layer++) {
      const key = `${trunk} ${layer}`;
      const lane = lanes.get(key) ?? { layer, size: { along: 0, across: 0 }, middle: 0, before: [], after: [] };
      if (!lanes.has(key)) add(lane, from);
      lanes.set(key, lane);
      path.push(lane);
    }
    path.push(last);
    path.slice(1).forEach((vertex, index) => {
      if (vertex.before.includes(path[index])) return;
      vertex.before.push(path[index]);
      path[index].after.push(vertex);
    });
    return path;
  });
}

/** @param {Vertex} vertex @returns {number} */
function weightOf(vertex) {
  return vertex.size.across === 0 ? LANE_WEIGHT : 1;
}

/** @param {Vertex[]} vertices @returns {number | undefined} */
function meanOf(vertices) {
  const weight = vertices.reduce((total, vertex) => total + weightOf(vertex), 0);
  return weight === 0 ? undefined : vertices.reduce((total, vertex) => total + weightOf(vertex) * vertex.middle, 0) / weight;
}

/** @param {Vertex[]} layer @returns {number} */
function breadthOf(layer) {
  return layer.reduce((total, vertex) => total + vertex.size.across + BOX_GAP, -BOX_GAP);
}

/**
 * Puts each vertex as near to where it is wanted as the others allow: those that would overlap move as one block.
 * @param {Vertex[]} layer @param {(vertex: Vertex) => number} wanted @param {number} breadth
 */
function spread(layer, wanted, breadth) {
  /** @type {{shift: number, weight: number, count: number}[]} */
  const blocks = [];
  let end = 0;
  const packed = layer.map((vertex) => (end += vertex.size.across + BOX_GAP) - BOX_GAP - vertex.size.across / 2);

  layer.forEach((vertex, index) => {
    let block = { shift: wanted(vertex) - packed[index], weight: weightOf(vertex), count: 1 };
    for (let last; (last = blocks.at(-1)) !== undefined && last.shift > block.shift; blocks.pop()) {
      const weight = last.weight + block.weight;
      block = { shift: (last.shift * last.weight + block.shift * block.weight) / weight, weight, count: last.count + block.count };
    }
    blocks.push(block);
  });
  const room = breadth - breadthOf(layer);
  const shifts = blocks.flatMap(({ shift, count }) => Array(count).fill(Math.min(Math.max(shift, 0), room)));
  layer.forEach((vertex, index) => (vertex.middle = packed[index] + shifts[index]));
}

/**
 * Sweeps to and fro, and draws each vertex to the mean of its neighbours, which undoes crossings and bends.
 * @param {Vertex[][]} layers @returns {number} The breadth that they take.
 */
function untangle(layers) {
  const breadth = Math.max(...layers.map(breadthOf));

  for (const layer of layers) spread(layer, () => breadth / 2, breadth);
  for (let sweep = 0; sweep <= SWEEP_COUNT; sweep++) {
    const side = sweep % 2 === 0 ? "before" : "after";
    /** @type {(vertex: Vertex) => number} */
    const wanted = (vertex) => meanOf(vertex[side]) ?? vertex.middle;
    for (const layer of side === "before" ? layers : [...layers].reverse())
      spread(
        layer.sort((one, other) => wanted(one) - wanted(other)),
        wanted,
        breadth,
      );
  }
  return breadth;
}

/**
 * @param {Plan} layering @param {Pair[]} sizes Of each box. @param {Edge[]} edges
 * @param {number} room Across. The groups stand side by side as far as that allows.
 * @returns {{size: Pair, corners: Pair[], routes: Pair[][]}} A route is where an edge enters and leaves each layer.
 */
export function arrange({ groups, layers }, sizes, edges, room) {
  /** @type {Vertex[]} */
  const boxes = sizes.map((size, box) => ({ layer: layers[box], size, middle: 0, before: [], after: [] }));
  /** @type {Vertex[][][]} By group and layer. */
  const tiers = groups.map(() => []);
  const groupOf = new Map(groups.flatMap((group, index) => group.map((box) => [box, index])));
  /** @type {(vertex: Vertex, box: number) => void} */
  const add = (vertex, box) => void (tiers[groupOf.get(box) ?? 0][vertex.layer] ??= []).push(vertex);

  for (const box of groups.flat()) add(boxes[box], box);
  const paths = route(boxes, edges, add);

  /** @type {Map<Vertex, {start: number, end: number}>} Of its layer. */
  const spans = new Map();
  const size = { along: 0, across: 0 };
  let origin = { along: 0, across: 0 };
  for (const group of tiers.map((tier) => tier.filter(Boolean))) {
    const breadth = untangle(group);
    if (origin.across > 0 && origin.across + breadth > room) origin = { along: size.along + GROUP_GAP, across: 0 };
    let start = origin.along;
    for (const layer of group) {
      const end = start + Math.max(...layer.map((vertex) => vertex.size.along));
      for (const vertex of layer) {
        vertex.middle += origin.across;
        spans.set(vertex, { start, end });
      }
      size.along = Math.max(size.along, end);
      start = end + LAYER_GAP;
    }
    size.across = Math.max(size.across, origin.across + breadth);
    origin.across += breadth + GROUP_GAP;
  }

  /** @type {(vertex: Vertex) => {start: number, end: number}} */
  const spanOf = (vertex) => spans.get(vertex) ?? { start: 0, end: 0 };
  const routes = paths.map((path, index) => {
    const isReturn = path[0] !== boxes[edges[index].from];
    const points = path.flatMap((vertex) => {
      const { start, end } = spanOf(vertex);
      const across = vertex.middle + (isReturn && vertex.size.across > 0 ? RETURN_SHIFT : 0);
      const near = vertex === path[0] ? start + vertex.size.along : start - (isReturn ? 0 : ARROW_LENGTH);
      const far = vertex === path.at(-1) ? start : end + (isReturn ? ARROW_LENGTH : 0);
      return [near, far].map((along) => ({ along, across }));
    });
    return isReturn ? points.reverse() : points;
  });
  return { size, routes, corners: boxes.map((box) => ({ along: spanOf(box).start, across: box.middle - box.size.across / 2 })) };
}
