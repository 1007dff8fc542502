// A dataset's episodes: the server's rows, with the decisions that are still on their way laid over them.

import { state, update } from "../store.js";

const SUBSETS = { pass: "accepted", fail: "rejected" };

let memory = {};

/** By key. */
export function episodesOf({ dataset, rows, seen }) {
  if (memory.rows !== rows || memory.seen !== seen || memory.outbox !== state.outbox) {
    const episodes = new Map(rows);
    for (const [key, own] of seen) if (rows.has(key)) episodes.set(key, { ...rows.get(key), seen: own });
    for (const { key, values } of state.outbox.flatMap((batch) => (batch.dataset === dataset ? batch.changes : []))) {
      if (episodes.has(key)) episodes.set(key, withValues(episodes.get(key), values));
    }
    memory = { rows, seen, outbox: state.outbox, episodes };
  }
  return memory.episodes;
}

export const currentOf = (review) => episodesOf(review).get(review.opened?.key);

/** Answers can overtake each other, so a row only ever gives way to a later one. */
export function mergeRows(review, news, { isWhole = false } = {}) {
  if (!news.length && !isWhole) return;
  const rows = new Map(isWhole ? [] : review.rows);
  const seen = new Map(review.seen);
  for (const row of news) {
    const known = review.rows.get(row.key);
    if (known?.revision < row.revision && !seen.has(row.key)) seen.set(row.key, known.decided);
    rows.set(row.key, known?.revision >= row.revision ? known : row);
  }
  update(review, { rows, seen });
}

/** What the reviewer knows to be decided. A row that merely arrives does not change that. */
export const seenOf = (episode) => episode.seen ?? episode.decided;

/** The names of what others have decided otherwise since. */
export function unseenNames(episode) {
  const { decided } = episode;
  const seen = seenOf(episode);
  return Object.keys({ ...seen, ...decided }).filter((name) => (seen[name] ?? "") !== (decided[name] ?? ""));
}

/** Takes what episodes now have as known: all of it, or the names that `namesOf` gives for a key. */
export function acknowledge(review, keys, namesOf) {
  const news = keys.filter((key) => review.seen.has(key) && review.rows.has(key));
  if (!news.length) return;
  const seen = new Map(review.seen);
  for (const key of news) {
    const { decided } = review.rows.get(key);
    const known = namesOf && Object.fromEntries(namesOf(key).map((name) => [name, decided[name] ?? ""]));
    if (known) seen.set(key, { ...seen.get(key), ...known });
    else seen.delete(key);
  }
  update(review, { seen });
}

export const codesOf = (episode, ...severities) => [
  ...new Set(episode.findings.filter((found) => severities.includes(found.severity)).map((found) => found.code)),
];

/** "red", "warn" or null. */
export function severityOf(episode) {
  const has = (severity) => episode.findings.some((found) => found.severity === severity);
  if (episode.quality === "red" || has("red")) return "red";
  return has("warn") ? "warn" : null;
}

export const isClean = (episode) => episode.inspected && !severityOf(episode) && episode.subset !== "blocked";

/** The worst that is known of an episode, in a few words. */
export function troubleOf(episode) {
  const codes = codesOf(episode, "red", "warn").join(", ") || (episode.quality === "red" ? "flagged red" : "");
  return [episode.subset === "blocked" && "blocks the export", codes, !episode.inspected && "not inspected"]
    .filter(Boolean)
    .join(" · ");
}

function withValues(episode, values) {
  const decided = { ...episode.decided, ...values };
  return {
    ...episode,
    decided,
    seen: { ...seenOf(episode), ...values },
    isSaving: true,
    is_proposed: "subtask_confidence" in values ? Boolean(values.subtask_confidence) : episode.is_proposed,
    verdict: decided.qc_verdict || null,
    note: decided.qc_note,
    task: values.task || episode.task,
    split: values.split || episode.split,
    subset: SUBSETS[values.qc_verdict] ?? episode.subset,
  };
}
