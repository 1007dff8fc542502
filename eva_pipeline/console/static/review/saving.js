// Shows, on every page, what is being saved and what was not.

import { html } from "../html.js";
import { state } from "../store.js";
import { count } from "../wording.js";
import { describe, resubmit, said } from "./decisions.js";
import { dismiss } from "./outbox.js";

const MAX_SHOWN = 5;

const sizeOf = (batches) => batches.reduce((sum, batch) => sum + batch.changes.length, 0);

export const unsavedIn = (dataset) =>
  sizeOf([...state.outbox, ...state.refused].filter((batch) => batch.dataset === dataset));

export function SaveStatus() {
  const status = (tone, text) => html`<span id="save-status" class=${tone} role="status">${text}</span>`;
  if (state.outbox.length) return status("warn", `Saving ${count(sizeOf(state.outbox), "change")}…`);
  if (state.refused.length) return status("red", `${count(sizeOf(state.refused), "change")} not saved`);
  return status("dim", state.hasDecided ? "All saved" : "");
}

export function Unsaved() {
  return html`
    <div id="unsaved">
      ${state.saveTrouble && state.outbox.length > 0 && html`
        <div class="banner" role="alert">
          ${count(sizeOf(state.outbox), "change")} not saved yet. ${state.saveTrouble}${" "}
          This browser keeps them, and tries again.
        </div>`}
      ${state.refused.map((batch) => html`<${Refused} key=${batch.id} batch=${batch} />`)}
    </div>`;
}

function Refused({ batch }) {
  const isConflict = !batch.message;
  const conflict = ({ index, values, theirs }) =>
    `${theirs.by ?? "Someone"} has meanwhile given episode ${index}: ${said(theirs.values, values)}.`;
  const giveUp = () => dismiss((_, { id }) => id === batch.id);
  const more = batch.changes.length > MAX_SHOWN ? " And so on." : "";
  return html`
    <div class="banner bar" role="alert">
      <span class="wide text">
        <b>Not saved:</b> ${describe(batch)} of ${batch.dataset}.${" "}
        ${isConflict ? batch.changes.slice(0, MAX_SHOWN).map(conflict).join(" ") + more : batch.message}
      </span>
      <button onClick=${giveUp}>${isConflict ? "Keep theirs" : "Discard"}</button>
      <button onClick=${() => resubmit(batch)}>${isConflict ? "Replace with mine" : "Try again"}</button>
    </div>`;
}

addEventListener("beforeunload", (event) => {
  const hasDraft = Object.keys(state.review?.drafts ?? {}).length > 0;
  if (state.outbox.length || state.refused.length || hasDraft) event.preventDefault();
});
