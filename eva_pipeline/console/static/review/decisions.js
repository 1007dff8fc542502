// What a reviewer can decide, and the undoing of it.

import { state, update } from "../store.js";
import { nameEpisodes } from "../wording.js";
import { currentOf, episodesOf, seenOf } from "./episodes.js";
import { moveOn, open } from "./order.js";
import { dismiss, post, PROPERTY, recall } from "./outbox.js";

const VERDICTS = ["pass", "fail", ""];
const rangesText = (frames) => frames.join(",").replace(/(\d+),(\d+)/g, "$1:$2");
const WORDS = {
  qc_verdict: (verdict) => verdict || "no verdict",
  qc_note: (note) => (note ? `note “${note}”` : "no note"),
  trim: (trim) => (trim ? `trim ${Array.isArray(trim) ? rangesText(trim) : trim}` : "no trim"),
  task: (task) => (task ? `task “${task}”` : "the recorded task"),
  split: (split) => (split ? `split ${split}` : "the default split"),
  outcome: (outcome) => outcome || "no outcome",
  pauses: (pauses) => (pauses ? "pauses cut" : "pauses kept"),
  subtasks: (subtasks) => (subtasks ? "subtasks" : "no subtasks"),
  subtask_confidence: (confidence) => confidence && "only proposed",
};

export const reviewerName = () => state.offer.reviewer ?? state.reviewer;

/** Those of the values that `names` has, in words. */
export function said(values, names = values) {
  const known = Object.keys(WORDS).filter((name) => name in names).map((name) => WORDS[name](values[name]));
  const properties = Object.keys(names).filter((name) => name.startsWith(PROPERTY));
  const property = (name) => `${name.slice(PROPERTY.length)} = ${String(values[name] ?? "") || "nothing"}`;
  return [...known, ...properties.map(property)].filter(Boolean).join(", ") || "confirmed subtasks";
}

export function describe({ changes, undoes }) {
  const which = nameEpisodes(changes.map((change) => change.index));
  return undoes ? `the undo of ${which}` : `${said(changes[0].values)} for ${which}`;
}

/** Each change expects to replace what the reviewer saw. The values may be a function of the episode. */
export function decide(review, episodes, values) {
  const all = episodes.map((episode) => [episode, values instanceof Function ? values(episode) : values]);
  const isNew = ([{ decided, is_doubtful }, own]) =>
    is_doubtful || Object.keys(own).some((name) => (decided[name] ?? "") !== own[name]);
  const changes = all.filter(isNew).map(([episode, given]) => {
    // A pass confirms proposed subtasks, so its undo must make them a proposal again.
    const confirms = given.qc_verdict === "pass" && episode.decided.subtask_confidence;
    const own = confirms ? { ...given, subtask_confidence: "" } : given;
    const expected = Object.fromEntries(Object.keys(own).map((name) => [name, seenOf(episode)[name] ?? ""]));
    return { key: episode.key, index: episode.index, values: own, expected };
  });
  const names = new Map(all.map(([{ key }, own]) => [key, Object.keys(own)]));
  dismiss((refused) => names.get(refused.key)?.some((name) => name in refused.values));
  submit({ dataset: review.dataset, changes });
  update(review, { notice: null });
}

export function judge(review, verdict) {
  const episode = currentOf(review);
  if (!episode) return;
  decide(review, [episode], { qc_verdict: verdict });
  if (verdict) moveOn(review, { skipsJudged: !seenOf(episode).qc_verdict });
}

/** Sends a refused batch again. Where it was in conflict, it now replaces what the other person decided. */
export function resubmit(refused) {
  const changes = refused.changes.map(({ theirs, ...change }) => {
    const known = theirs?.values ?? change.expected;
    const expected = Object.keys(change.values).map((name) => [name, known[name] ?? ""]);
    return { ...change, expected: Object.fromEntries(expected) };
  });
  dismiss((_, batch) => batch.id === refused.id);
  submit({ dataset: refused.dataset, changes });
}

export const lastUndoable = (review) =>
  state.undoable.findLast((batch) => batch.dataset === review.dataset && batch.reviewer === reviewerName());

/** Takes back the last act, and only that: if it was never saved, nothing on the server changes. */
export function undo(review) {
  const batch = lastUndoable(review);
  if (!batch) return;
  update(state, { undoable: state.undoable.filter((other) => other !== batch) });
  dismiss((_, refused) => refused.from === batch.id);
  const { changes } = batch;
  if (changes.length && !recall(batch)) {
    post({ dataset: batch.dataset, reviewer: reviewerName(), undoes: batch.id, changes: changes.map(reversed) });
  }
  if (changes.length === 1 && review.view === "episode" && episodesOf(review).has(changes[0].key)) {
    open(review, changes[0].key);
  }
  update(review, { notice: changes.length ? `Took back ${describe(batch)}.` : "That had saved nothing to take back." });
}

function submit(batch) {
  update(state, { undoable: [...state.undoable, post({ ...batch, reviewer: reviewerName() })] });
}

function reversed({ key, index, values, expected }) {
  // A mistyped verdict in the files cannot be put back.
  const isMistyped = "qc_verdict" in expected && !VERDICTS.includes(expected.qc_verdict);
  return { key, index, values: { ...expected, ...(isMistyped && { qc_verdict: "" }) }, expected: { ...values } };
}
