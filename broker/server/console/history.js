// What this tab has seen of the broker's counters. The broker keeps no history, so charts start empty.

export const WINDOW_MS = 300_000;
const RATE_SAMPLES = 3;
/** The key of the totals. No address is empty. */
export const ALL = "";

let samples = [];
let bootId;

export function record(status) {
  if (status.bootId !== bootId) [samples, bootId] = [[], status.bootId];
  const at = Date.now();
  const figures = new Map([[ALL, { arrived: 0, left: 0, depth: 0 }]]);
  for (const { address, retained, accepted, removed, stored } of status.destinations) {
    if (retained) continue;
    const own = { arrived: accepted, left: removed.consumed ?? 0, depth: stored.messages };
    figures.set(address, own);
    for (const name of Object.keys(own)) figures.get(ALL)[name] += own[name];
  }
  samples = [...samples.filter((sample) => sample.at > at - WINDOW_MS), { at, figures }];
}

export function forget() {
  samples = [];
}

function levels(address, name, from = samples) {
  return from.filter(({ figures }) => figures.has(address)).map(({ at, figures }) => [at, figures.get(address)[name]]);
}

// A counter falls when a destination goes.
const slope = ([from, before], [to, after]) => (Math.max(after - before, 0) * 1000) / Math.max(to - from, 1);

/** Points of `[time, value]`. */
export function depths(address) {
  return levels(address, "depth");
}

export function rates(address, name) {
  const points = levels(address, name);
  return points.slice(1).map((point, at) => [point[0], slope(points[at], point)]);
}

/** Over the last few seconds. */
export function rate(address, name) {
  const points = levels(address, name, samples.slice(-RATE_SAMPLES));
  return points.length < 2 ? 0 : slope(points[0], points.at(-1));
}
