// QUALITY CHECK: the queue beside one episode, the grid or the overview.

import { useKeys } from "../controls.js";
import { html, useLayoutEffect, useMemo } from "../html.js";
import { state, update } from "../store.js";
import { describe, lastUndoable, reviewerName, undo } from "./decisions.js";
import { Episode } from "./episode.js";
import { currentOf } from "./episodes.js";
import { follow, newReview } from "./following.js";
import { Grid } from "./grid.js";
import { KeyList, onKey } from "./keys.js";
import { Overview } from "./overview.js";
import { Queue } from "./queue.js";
import { ReviewerQuestion } from "./reviewer.js";
import { Selection } from "./selection.js";

const VIEWS = [["episode", "Episode"], ["grid", "Grid", "G"], ["overview", "Overview", "S"]];

export function ReviewPage({ dataset }) {
  const review = useMemo(() => (state.review?.dataset === dataset ? state.review : newReview(dataset)), []);
  useLayoutEffect(() => {
    update(state, { review });
    return follow(review);
  }, []);
  useKeys(onKey, review);
  if (!review.revision) {
    return html`
      <main>
        ${review.error
          ? html`<p class="panel red text" role="alert">${dataset} cannot be opened. ${review.error}</p>`
          : html`<p class="dim">Opening ${dataset}…</p>`}
      </main>`;
  }
  return html`
    ${review.error && html`<div class="banner text" role="alert">${review.error}</div>`}
    <main id="review">
      <${Queue} review=${review} />
      <div class="work">
        <${Toolbar} review=${review} />
        ${review.selection.size > 0 && html`<${Selection} review=${review} />`}
        <${View} review=${review} />
      </div>
    </main>
    ${(reviewerName() === null || state.dialog === "reviewer") && html`<${ReviewerQuestion} />`}
    ${state.dialog === "keys" && html`<${KeyList} />`}`;
}

function Toolbar({ review }) {
  const last = lastUndoable(review);
  const tab = ([view, label, key]) => html`
    <button key=${view} aria-pressed=${review.view === view} onClick=${() => update(review, { view })}>
      ${label} ${key && html`<kbd>${key}</kbd>`}
    </button>`;
  return html`
    <div class="bar">
      <div class="tabs">${VIEWS.map(tab)}</div>
      <span id="notice" class="wide clipped dim" role="status">${review.notice}</span>
      <button id="undo" disabled=${!last} title=${last?.changes.length ? `Undo ${describe(last)}` : ""}
        onClick=${() => undo(review)}>Undo <kbd>U</kbd></button>
      <button id="labels" aria-pressed=${state.isLabelling}
        onClick=${() => update(state, { isLabelling: !state.isLabelling })}>Labels <kbd>L</kbd></button>
      <button onClick=${() => update(state, { dialog: "keys" })}>Keys <kbd>?</kbd></button>
      <button id="reviewer" class="clipped" title="The name in the history" disabled=${Boolean(state.offer.reviewer)}
        onClick=${() => update(state, { dialog: "reviewer" })}>${reviewerName() || "No name"}</button>
    </div>`;
}

function View({ review }) {
  const episode = currentOf(review);
  if (review.view === "overview") return html`<${Overview} review=${review} />`;
  if (review.view === "grid") return html`<${Grid} key=${review.arranged} review=${review} />`;
  if (episode) return html`<${Episode} key=${episode.key} review=${review} episode=${episode} />`;
  return html`<p class="dim">${review.rows.size ? "No episode passes the filters." : "There is no episode yet."}</p>`;
}
