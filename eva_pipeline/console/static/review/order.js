// Which episodes the queue lists, in what order, and which one is open.

import { update } from "../store.js";
import { acknowledge, codesOf, episodesOf, severityOf } from "./episodes.js";

// Inspection scores a red episode 20 at most, one with a warning that matters 80 at most, and any other 81 at least.
const RANK_OF_RED = 20;
const RANK_OF_UNINSPECTED = 80.5;

export const FILTERS = {
  all: ["All", () => true],
  unreviewed: ["Unreviewed", (episode) => !episode.verdict],
  suspect: ["With findings", (episode) => Boolean(severityOf(episode))],
  overlooked: ["Red, yet accepted", (episode) => severityOf(episode) === "red" && episode.subset === "accepted"],
  accepted: ["Accepted", (episode) => episode.subset === "accepted"],
  rejected: ["Rejected", (episode) => episode.subset === "rejected"],
  edited: ["Edited", ({ decided }) => Boolean(decided.trim || decided.task || decided.split)],
  proposed: ["Proposed subtasks", (episode) => episode.is_proposed],
  val: ["Validation", (episode) => episode.split === "val"],
};

const FACETS = {
  task: (episode, task) => episode.task === task,
  operator: (episode, operator) => episode.operator === operator,
  day: (episode, day) => episode.day === day,
  query: ({ key }, { keys }) => keys.has(key),
  around: ({ key }, { keys }) => keys.has(key),
  finding: (episode, code) => codesOf(episode, "red", "warn").includes(code),
  length: ({ seconds }, [least, beyond]) => least <= seconds && seconds < beyond,
};

export const isQuery = (text) => /[<>=]| (IS|LIKE|IN|BETWEEN) /.test(text);

/** Lists the episodes anew. The order then stays put while one works through it. */
export function arrange(review, changes = {}) {
  update(review, changes);
  const order = matching(review, [...episodesOf(review).values()]);
  update(review, { order, arranged: review.arranged + 1 });
  if (!order.includes(review.opened?.key)) open(review, order[0]);
}

/** New scores change the order, but never the open episode: a key may be on its way to it. */
export function reorder(review) {
  const episodes = episodesOf(review);
  const order = matching(review, [...episodes.values()], review.opened?.key);
  update(review, { order, resumesAtTop: true });
  if (!review.opened) open(review, order[0]);
}

/** Puts new episodes at the end, and drops those that are gone. */
export function extend(review, knownBefore) {
  const episodes = episodesOf(review);
  const added = matching(review, [...episodes.values()].filter(({ key }) => !knownBefore.has(key)));
  const order = [...review.order.filter((key) => episodes.has(key)), ...added];
  update(review, { order, selection: review.selection.intersection(episodes) });
  if (!episodes.has(review.opened?.key)) open(review, order[0]);
}

export function open(review, key) {
  if (key === review.opened?.key) return;
  acknowledge(review, [key]);
  const opened = key ? { key, recording: null, remarks: null, cutFrom: null } : null;
  update(review, { opened, compared: null, resumesAtTop: false, notice: null });
}

/** Opens it, and leaves the grid or the overview. */
export function show(review, key) {
  open(review, key);
  update(review, { view: "episode" });
}

export function move(review, step) {
  const key = review.order[review.order.indexOf(review.opened?.key) + step];
  if (key) open(review, key);
}

/** Whoever goes over earlier verdicts gets the next in the list. Anyone else gets the next that has none. */
export function moveOn(review, { skipsJudged }) {
  const episodes = episodesOf(review);
  const from = review.resumesAtTop && skipsJudged ? 0 : review.order.indexOf(review.opened.key) + 1;
  const next = review.order.slice(from).find((key) => !skipsJudged || !episodes.get(key).verdict);
  if (next) open(review, next);
  else update(review, { notice: "That was the last in the queue." });
}

export function toggleSelected(review, key, { isRange = false } = {}) {
  const ends = [review.order.indexOf(key), isRange ? review.order.indexOf(review.lastSelected) : -1];
  const keys = new Set(ends.includes(-1) ? [key] : review.order.slice(Math.min(...ends), Math.max(...ends) + 1));
  const selection = review.selection.has(key) ? review.selection.difference(keys) : review.selection.union(keys);
  update(review, { selection, lastSelected: key });
}

/** The keys of those that pass the filters: the unreviewed first, and of those the lowest score. */
function matching({ filter, facets, search }, episodes, keptKey) {
  const words = isQuery(search) ? "" : search.trim().toLowerCase();
  const text = (episode) => [episode.task, episode.note, ...episode.findings.map(({ code }) => code)].join(" ");
  const passes = (episode) =>
    FILTERS[filter][1](episode) &&
    Object.entries(facets).every(([name, value]) => FACETS[name](episode, value)) &&
    (!words || String(episode.index) === words || text(episode).toLowerCase().includes(words));
  return episodes
    .filter((episode) => episode.key === keptKey || passes(episode))
    .map((episode) => ({ episode, ...placeOf(episode, filter, facets) }))
    .sort((a, b) => a.isJudged - b.isJudged || a.rank - b.rank || a.episode.index - b.episode.index)
    .map(({ episode }) => episode.key);
}

function placeOf(episode, filter, facets) {
  if (facets.around) return { isJudged: false, rank: 0 };
  if (filter === "proposed") return { isJudged: false, rank: Number(episode.decided.subtask_confidence ?? 1) };
  return { isJudged: Boolean(episode.verdict), rank: rankOf(episode) };
}

function rankOf(episode) {
  // Once there are verdicts to learn from, they order all that is not red. The score is part of that.
  const learnt = episode.resemblance && 100 - (100 - RANK_OF_RED) * episode.resemblance.suspicion;
  const rank = learnt ?? episode.score ?? RANK_OF_UNINSPECTED;
  return severityOf(episode) === "red" || episode.subset === "blocked" ? Math.min(rank, RANK_OF_RED) : rank;
}
