// The open episode's subtasks, as [first frame, text] in order: their spans, and the changes to them.

import { classes, html, useRef, useState } from "../html.js";
import { state } from "../store.js";
import { percent } from "../wording.js";
import { decide } from "./decisions.js";
import { currentOf, episodesOf } from "./episodes.js";
import * as player from "./player.js";
import { across, clamp, dragHandlers } from "./timeline.js";

const HUES = [210, 35, 150, 290, 0, 180, 60, 325, 100];

const decidedOf = ({ decided }) => JSON.parse(decided.subtasks || "[]");

/** Those that someone has given, or else its source's. */
export function subtasksOf(review) {
  const episode = currentOf(review);
  if (episode.decided.subtasks || review.rows.get(episode.key).decided.subtasks) return decidedOf(episode);
  return (review.opened.remarks?.subtasks ?? []).map(({ start, text }) => [start, text]);
}

/** The texts that the task uses. Each keeps the place that it first got, since that is its key. */
export function textsOf(review) {
  const { task } = currentOf(review);
  const memory = (review.texts[task] ??= { texts: new Set(), read: new Set() });
  if (memory.rows !== review.rows) {
    memory.rows = review.rows;
    for (const episode of episodesOf(review).values()) {
      if (episode.task !== task || memory.read.has(episode.decided.subtasks)) continue;
      memory.read.add(episode.decided.subtasks);
      for (const [, text] of decidedOf(episode)) memory.texts.add(text);
    }
  }
  for (const [, text] of subtasksOf(review)) memory.texts.add(text);
  return [...memory.texts];
}

export const colourOf = (texts, text) => `hsl(${HUES[texts.indexOf(text) % HUES.length]} 45% 34%)`;

/** Whatever a person does to a proposal confirms it. */
export function label(review, subtasks) {
  const ordered = subtasks.toSorted(([a], [b]) => a - b);
  decide(review, [currentOf(review)], { subtasks: ordered.length ? JSON.stringify(ordered) : "", subtask_confidence: "" });
}

/** The first subtask of a take begins with it, however late the key comes. */
export function startSubtask(review, text, frame = player.frame()) {
  const others = subtasksOf(review);
  const start = others.length ? frame : 0;
  if (text) label(review, [...others.filter(([own]) => own !== start), [start, text]]);
}

export function removeSubtask(review) {
  const subtasks = subtasksOf(review);
  const current = subtasks.findLast(([start]) => start <= player.frame());
  if (current) label(review, subtasks.filter((subtask) => subtask !== current));
}

export function moveNearestBoundary(review) {
  const subtasks = subtasksOf(review);
  const distances = subtasks.map(([start]) => (start ? Math.abs(start - player.frame()) : Infinity));
  const nearest = distances.indexOf(Math.min(...distances));
  if (subtasks[nearest]?.[0]) label(review, moved(subtasks, nearest, player.frame(), review.opened.recording.frames));
}

function moved(subtasks, place, to, frames) {
  const start = clamp(to, (subtasks[place - 1]?.[0] ?? -1) + 1, (subtasks[place + 1]?.[0] ?? frames) - 1);
  return subtasks.with(place, [start, subtasks[place][1]]);
}

export function Subtasks({ review, episode, recording: { frames } }) {
  const track = useRef();
  const [dragged, setDragged] = useState(null);
  const subtasks = subtasksOf(review);
  if (!subtasks.length) return null;
  const [shown, texts] = [dragged ?? subtasks, textsOf(review)];
  const span = ([start, text], place) => html`
    <span class="clipped" title=${text}
      style=${{ ...across(start, shown[place + 1]?.[0] ?? frames, frames), backgroundColor: colourOf(texts, text) }}>
      ${text}${episode.is_proposed && " (proposed)"}
    </span>`;
  const boundary = ([start, text], place) => {
    const movedBy = (by) => {
      const own = moved(subtasks, place, subtasks[place][0] + by, frames);
      player.jump(own[place][0]);
      return own;
    };
    const dragging = dragHandlers(track, frames, {
      show: (by) => setDragged(by === null ? null : movedBy(by)),
      drop: (by) => label(review, movedBy(by)),
    });
    return start > 0 && html`
      <i class="boundary" title="Drag the start of ${text}" style=${{ left: percent(start / frames) }} ...${dragging} />`;
  };
  return html`
    <div id="subtasks" ref=${track} class=${classes(episode.is_proposed && "proposed")}>
      ${shown.map(span)}${state.isLabelling && shown.map(boundary)}<b class="cursor" />
    </div>`;
}
