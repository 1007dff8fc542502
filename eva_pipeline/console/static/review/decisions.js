// What a reviewer can decide, and the undoing of it.

import { state, update } from "../store.js";
import { nameEpisodes } from "../wording.js";
import { currentOf, episodesOf } from "./episodes.js";
import { moveOn, open } from "./order.js";
import { dismiss, post, recall } from "./outbox.js";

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
};

export const reviewerName = () => state.offer.reviewer ?? state.reviewer;

/** Those of the values that `names` has, in words. */
export const said = (values, names = values) =>
  Object.keys(WORDS).filter((name) => name in names).map((name) => WORDS[name](values[name])).join(", ");

export function describe({ changes, undoes }) {
  const which = nameEpisodes(changes.map((change) => change.index));
  return undoes ? `the undo of ${which}` : `${said(changes[0].values)} for ${which}`;
}

/** Each change expects to replace what the given episode has, which is what the reviewer saw. */
export function decide(review, episodes, values) {
  const names = Object.keys(values);
  const changes = episodes
    .filter(({ decided, is_doubtful }) => is_doubtful || names.some((name) => decided[name] !== values[name]))
    .map(({ key, index, decided }) => {
      const expected = Object.fromEntries(names.map((name) => [name, decided[name]]));
      return { key, index, values, expected };
    });
  const keys = new Set(episodes.map(({ key }) => key));
  dismiss((refused) => keys.has(refused.key) && names.some((name) => name in refused.values));
  submit({ dataset: review.dataset, changes });
  update(review, { notice: null });
}

export function judge(review, verdict) {
  const episode = currentOf(review);
  if (!episode) return;
  decide(review, [episode], { qc_verdict: verdict });
  if (verdict) moveOn(review);
}

/** Sends a refused batch again. Where it was in conflict, it now replaces what the other person decided. */
export function insist(refused) {
  const changes = refused.changes.map(({ theirs, ...change }) => {
    const expected = Object.keys(change.values).map((name) => [name, (theirs?.values ?? change.expected)[name]]);
    return { ...change, expected: Object.fromEntries(expected) };
  });
  dismiss((_, batch) => batch.id === refused.id);
  submit({ dataset: refused.dataset, changes });
}

export const lastUndoable = (review) => state.undoable.findLast((batch) => batch.dataset === review.dataset);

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
