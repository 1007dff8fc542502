// One episode under review.

import { Menu } from "../controls.js";
import { classes, html, once, useEffect, useLayoutEffect, useRef } from "../html.js";
import { state } from "../store.js";
import { percent } from "../wording.js";
import { Findings, Landing, Meanwhile, Remarks, Score } from "./assessment.js";
import { Cameras } from "./cameras.js";
import { Comparison } from "./comparison.js";
import { decide, judge } from "./decisions.js";
import { Field } from "./field.js";
import { inspect, load } from "./following.js";
import { Labelling } from "./labelling.js";
import * as player from "./player.js";
import { Plots } from "./plots.js";
import { Subtasks } from "./subtasks.js";
import { Transport, Trimming } from "./timeline.js";
import { keptOf } from "./trimming.js";

export function Episode({ review, episode }) {
  const { recording, remarks } = review.opened;
  const isPlayable = Boolean(recording?.frames);
  const frames = recording?.frames ?? 1;
  const kept = keptOf(episode, frames);
  const section = useRef();
  player.keep(kept);
  useDetails(review, episode);
  const moveCursors = (frame) => section.current?.style.setProperty("--at", percent((frame + 0.5) / frames));
  useLayoutEffect(() => player.watch(moveCursors), [frames]);
  const playing = { review, episode, recording, kept };
  return html`
    <section id="episode" class=${classes("stack", review.compared && "comparing")} ref=${section}>
      <div class="bar">
        <h2 class="wide">
          Episode ${episode.index} · ${episode.task}
          ${episode.origin && html` <small class="dim">episode ${episode.origin}</small>`}
        </h2>
        <${Landing} review=${review} episode=${episode} />
      </div>
      <${Meanwhile} review=${review} episode=${episode} />
      ${isPlayable
        ? html`
          <${Cameras} key=${recording.index} ...${playing} />
          ${review.compared && html`<${Comparison} key=${review.compared} ...${playing} />`}
          <${Transport} ...${playing} />
          <${Subtasks} ...${playing} />
          ${state.isLabelling && html`<${Labelling} ...${playing} />`}
          <${Trimming} ...${playing} />`
        : html`<p class="panel waiting text ${recording ? "red" : "dim"}">${recording?.error ?? "Loading…"}</p>`}
      <${Decisions} review=${review} episode=${episode} />
      <${Score} review=${review} episode=${episode} />
      <${Findings} episode=${episode} />
      ${isPlayable && html`<${Plots} ...${playing} />`}
      ${remarks && html`<${Remarks} remarks=${remarks} />`}
    </section>`;
}

/** Loads what the queue does not have, and has this episode and the next one inspected. */
function useDetails(review, { key, index }) {
  const saved = review.rows.get(key);
  const next = review.rows.get(review.order[review.order.indexOf(key) + 1]);
  const { opened, inspection } = review;
  useLayoutEffect(() => load(review, index, "recording"), [opened, index]);
  useEffect(() => load(review, index, "remarks"), [opened, saved.revision, inspection.busy]);
  useEffect(() => {
    if (opened.recording) inspect(review, next ? [index, next.index] : [index]);
  }, [opened.recording, saved.decided.trim]);
}

function Decisions({ review, episode }) {
  const verdict = (value, label, tone) => html`
    <button id=${label.toLowerCase()} class=${tone} aria-pressed=${value ? episode.verdict === value : undefined}
      onClick=${once(() => judge(review, value))}>${label} <kbd>${label[0]}</kbd></button>`;
  const splits = [["", episode.decided.split ? "default" : `${episode.split} (default)`], ["train"], ["val"]];
  return html`
    <div class="bar">
      ${verdict("pass", "Pass", "good")}${verdict("fail", "Fail", "red")}${verdict("", "Clear")}
      <${Field} id="note" review=${review} episode=${episode} name="qc_note" value=${episode.note}
        placeholder="Note (N, then Enter)" aria-label="Note" />
      <label class="wide">
        Task
        <${Field} id="task" review=${review} episode=${episode} name="task" value=${episode.task}
          placeholder="Empty for the recorded task" />
      </label>
      <${Menu} id="split" aria-label="Split" options=${splits} value=${episode.decided.split}
        choose=${(split) => decide(review, [episode], { split })} />
    </div>`;
}
