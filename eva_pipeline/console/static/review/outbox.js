// Gets decisions to the server in the order they were made, and keeps each until it is known to be there.
//
// A batch is one act of the reviewer: { id, dataset, reviewer, changes, tries, undoes }.
// A change is { key, index, values, expected }, with values named as the server's `decided` names them.

import { ask, path, pause, Refusal } from "../server.js";
import { state, update } from "../store.js";
import { acknowledge, mergeRows } from "./episodes.js";

const RETRY_MS = 1000;
export const PROPERTY = "property.";
const STORED = "outbox:";
const ownName = STORED + crypto.randomUUID();

let isSending = false;

export function post(batch) {
  const posted = { ...batch, id: crypto.randomUUID(), tries: 0 };
  if (posted.changes.length) keep({ outbox: [...state.outbox, posted] });
  return posted;
}

/** Takes a batch back if the server cannot have seen it, and says whether it did. */
export function recall(batch) {
  const isUnsent = batch.tries === 0 && state.outbox.includes(batch);
  if (isUnsent) keep({ outbox: state.outbox.filter((other) => other !== batch) });
  return isUnsent;
}

/** Gives up on those of the refused changes that the test picks. */
export function dismiss(isDismissed) {
  const left = state.refused.map((batch) => ({
    ...batch,
    changes: batch.changes.filter((change) => !isDismissed(change, batch)),
  }));
  keep({ refused: left.filter((batch) => batch.changes.length) });
}

/** Takes over what other pages leave unsaved. Each holds a lock until it is reloaded or closed. */
export function adoptLeftovers() {
  navigator.locks.request(ownName, () => new Promise(() => {}));
  const adopt = (name) => {
    const { outbox = [], refused = [] } = JSON.parse(localStorage[name] ?? "{}");
    keep({ outbox: [...state.outbox, ...outbox], refused: [...state.refused, ...refused] });
    delete localStorage[name];
  };
  for (const name of Object.keys(localStorage)) {
    if (name.startsWith(STORED)) navigator.locks.request(name, () => adopt(name));
  }
}

function keep(changes) {
  update(state, changes);
  store();
  if (!isSending) sendAll();
}

function store() {
  const { outbox, refused } = state;
  try {
    if (outbox.length || refused.length) localStorage[ownName] = JSON.stringify({ outbox, refused });
    else delete localStorage[ownName];
  } catch {
    delete localStorage[ownName]; // It is too large to keep. The page still asks before it is left.
  }
}

async function sendAll() {
  isSending = true;
  if (state.outbox.length) update(state, { hasDecided: true });
  while (state.outbox.length) {
    const trouble = await send(state.outbox[0]);
    update(state, { saveTrouble: trouble });
    if (trouble) await pause(RETRY_MS);
  }
  isSending = false;
}

/** Resolves to why it must be sent again, if it must. */
async function send(batch) {
  batch.tries += 1;
  store();
  const body = { reviewer: batch.reviewer, is_undo: Boolean(batch.undoes), changes: batch.changes.map(forServer) };
  try {
    show(batch, await ask(path("datasets", batch.dataset, "verdicts"), { body }));
    keep({ outbox: state.outbox.slice(1) });
  } catch (error) {
    if (!(error instanceof Refusal)) return error.message;
    if (error.conflicts) settleConflicts(batch, error.conflicts);
    else refuse(batch, batch.changes, error.message);
  }
  return null;
}

function forServer({ key, index, expected, values: { qc_verdict, qc_note, subtasks, ...others } }) {
  const change = { key, index, expected, decision: qc_verdict === "" ? "clear" : qc_verdict, note: qc_note };
  if (subtasks !== undefined) change.subtasks = JSON.parse(subtasks || "[]").map((subtask) => subtask.join("="));
  for (const [name, value] of Object.entries(others)) {
    if (name.startsWith(PROPERTY)) change.properties = { ...change.properties, [name.slice(PROPERTY.length)]: value };
    else change[name] = value;
  }
  return change;
}

/** The reviewer knows what these rows have under the batch's names: their own values, or a banner's. */
function show(batch, rows) {
  if (state.review?.dataset !== batch.dataset) return;
  mergeRows(state.review, rows);
  const names = new Map(batch.changes.map(({ key, values }) => [key, Object.keys(values)]));
  const answered = rows.filter(({ key, revision }) => state.review.rows.get(key).revision === revision);
  acknowledge(state.review, answered.map(({ key }) => key), (key) => names.get(key) ?? []);
}

/** What is not in conflict stays in the batch, and is sent again. */
function settleConflicts(batch, rows) {
  show(batch, rows);
  const theirs = new Map(rows.map((row) => [row.key, { by: row.by, values: row.decided }]));
  const met = batch.changes.map((own) => ({ ...own, theirs: theirs.get(own.key) })).filter((own) => own.theirs);
  const agrees = (change) =>
    Object.entries(change.values).every(([name, own]) => (change.theirs.values[name] ?? "") === own);
  const isAllThere = met.length === batch.changes.length && met.every(agrees);
  if (batch.tries > 1 && isAllThere && rows[0].by === (batch.reviewer || null)) {
    keep({ outbox: state.outbox.slice(1) }); // An earlier try arrived, and only its answer was lost.
    return;
  }
  // Where someone else has decided the same, it is theirs: our undo must not take it away.
  withdraw(batch, met.filter(agrees));
  refuse(batch, met.filter((change) => !agrees(change)), null);
}

function refuse(batch, changes, message) {
  withdraw(batch, changes);
  const refusal = { ...batch, id: crypto.randomUUID(), from: batch.id, changes, message };
  if (changes.length) keep({ refused: [...state.refused, refusal] });
}

/** Takes changes out of a batch, and out of what the batches behind it count on. */
function withdraw(batch, changes) {
  const withdrawn = new Map(changes.map((change) => [change.key, change]));
  for (const other of state.outbox) {
    if (other === batch || other.undoes === batch.id) {
      other.changes = other.changes.filter(({ key }) => !withdrawn.has(key));
    }
    for (const later of other.changes) {
      const { values = {}, expected } = withdrawn.get(later.key) ?? {};
      for (const name in values) if (later.expected[name] === values[name]) later.expected[name] = expected[name];
    }
  }
  keep({ outbox: state.outbox.filter((other) => other.changes.length) });
}
