// Watches and commands the recorder. It holds the selection and the take, and the page only shows them.

import { ask, path, repeat } from "../server.js";
import { state, update } from "../store.js";

const POLL_MS = 400;
const PATIENCE_MS = 3000;

export const newCollect = () => ({
  status: null,
  absence: null,
  wasRecording: false, // When it last answered. A recorder that is only slow must still be stoppable.
  command: null, // The one that is under way.
  answered: 0, // How many have been, to tell a status that was asked for before the last one.
  refusal: null,
});

/** Returns the function that stops it. */
export const watch = (collect) => repeat(() => refresh(collect), () => POLL_MS);

/** What the recorder has selected, or is being told to. */
export const selectionOf = ({ status, command }) => (command?.name === "select" ? command : status.selection);

export async function send(collect, name, { dataset, task } = {}) {
  if (collect.command) return;
  update(collect, { command: { name, dataset, task }, refusal: null });
  await collect.naming; // The click that starts a take may be the one that ends the typing of a name.
  const why = await ask(path("recorder"), { body: collect.command }).then(() => null, (error) => error.message);
  update(collect, { answered: collect.answered + 1 });
  await refresh(collect);
  update(collect, { command: null, refusal: why && { why, condition: conditionOf(collect.status) } });
}

export function nameOperator(collect, operator) {
  const refused = (error) => update(collect, { refusal: { why: error.message, condition: conditionOf(collect.status) } });
  collect.naming = ask(path("recorder"), { body: { name: "operator", operator } }).catch(refused);
}

export function toggle(collect) {
  if (collect.wasRecording) send(collect, "stop");
  else if (collect.status) send(collect, "start", collect.status.selection ?? {});
}

async function refresh(collect) {
  const { answered } = collect;
  const news = await ask(path("recorder"), { signal: AbortSignal.timeout(PATIENCE_MS) }).then(
    (status) => ({ status, absence: null, wasRecording: Boolean(status.recording) }),
    (error) => ({ status: null, absence: error.message }),
  );
  if (answered !== collect.answered) return;
  // However the take was started, the other pages open on its dataset.
  if (news.status?.recording) state.recorded = news.status.selection.dataset;
  const isRefusalPast = collect.refusal?.condition !== conditionOf(news.status);
  update(collect, isRefusalPast ? { ...news, refusal: null } : news);
}

/** What a refusal may have been about. Once this changes, the refusal is no longer shown. */
function conditionOf(status) {
  return JSON.stringify(status && [status.state, status.selection, status.robot.silent, status.robot.problems]);
}
