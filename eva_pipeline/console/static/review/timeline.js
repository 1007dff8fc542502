// The timeline with its findings and trim handles, and the controls of playing and trimming.

import { Menu } from "../controls.js";
import { html, useLayoutEffect, useRef, useState } from "../html.js";
import { state, update } from "../store.js";
import { percent } from "../wording.js";
import * as player from "./player.js";
import { endHere, gapsOf, keepAll, parseRanges, parseTrim, startHere, takeSuggested, trim } from "./trimming.js";

const LEAST_DRAG_PX = 3;
const drag = { from: 0, hasMoved: false };

export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

/** Where the frames from `start` to before `end` lie across an element. */
export const across = (start, end, frames) => ({
  left: percent(Math.min(start, frames - 1) / frames),
  width: percent((Math.min(end, frames) - Math.min(start, frames - 1)) / frames),
});

/** How many frames lie left of the pointer. */
function framesBefore(event, element, frames) {
  const box = element.getBoundingClientRect();
  return ((event.clientX - box.left) / box.width) * frames;
}

/** The handlers of an element along which the pointer moves the picture. */
export function scrubbing(frames) {
  const scrub = (event) => player.jump(Math.floor(framesBefore(event, event.currentTarget, frames)));
  return {
    onPointerDown: (event) => event.button === 0 && event.currentTarget.setPointerCapture(event.pointerId),
    onPointerMove: (event) => event.currentTarget.hasPointerCapture(event.pointerId) && scrub(event),
    onPointerUp: (event) => event.currentTarget.hasPointerCapture(event.pointerId) && scrub(event),
  };
}

/** The handlers of a handle. It moves by as many frames as the pointer does, so a click leaves it in place. */
export function dragHandlers(track, frames, { show, drop }) {
  const moving = (action) => (event) => {
    if (!event.target.hasPointerCapture(event.pointerId)) return;
    drag.hasMoved ||= Math.abs(event.clientX - drag.from) >= LEAST_DRAG_PX;
    if (drag.hasMoved) action(Math.round(((event.clientX - drag.from) / track.current.clientWidth) * frames));
  };
  return {
    onPointerDown: (event) => {
      event.preventDefault(); // Without the focus, the arrow keys go on stepping through frames.
      event.target.setPointerCapture(event.pointerId);
      Object.assign(drag, { from: event.clientX, hasMoved: false });
    },
    onPointerMove: moving(show),
    onPointerUp: moving(drop),
    onLostPointerCapture: () => show(null),
  };
}

export const Cuts = ({ kept: [start, end], frames }) => html`
  <span class="cut" style=${{ left: 0, width: percent(start / frames) }} />
  <span class="cut" style=${{ right: 0, width: percent(1 - end / frames) }} />`;

export function Transport({ review, episode, recording, kept }) {
  const { isPlaying, speed } = state.playback;
  return html`
    <div class="bar transport">
      <button id="play" onClick=${() => player.play()}>${isPlaying ? "Pause" : "Play"}</button>
      <${Menu} id="speed" aria-label="Speed" options=${player.SPEEDS.map((own) => [own, `${own}×`])} value=${speed}
        choose=${(own) => update(state.playback, { speed: Number(own) })} />
      <${Timeline} review=${review} episode=${episode} frames=${recording.frames} kept=${kept} />
      <${Position} ...${recording} />
    </div>`;
}

export function Trimming({ review, episode, recording: { fps, frames } }) {
  const length = parseRanges(episode.decided.trim).reduce((sum, [start, end]) => sum + end - start, 0);
  const suggested = parseTrim(review.opened.remarks?.suggested_trim);
  const isTrimmed = Boolean(episode.decided.trim);
  const { isKeptOnly } = state.playback;
  return html`
    <div class="bar">
      <button onClick=${() => startHere(review)}>Start here <kbd>I</kbd></button>
      <button onClick=${() => endHere(review)}>End here <kbd>O</kbd></button>
      ${suggested && suggested.join(":") !== episode.decided.trim && html`
        <button id="suggested" onClick=${() => takeSuggested(review)}>
          Take suggested ${suggested.join(":")} <kbd>T</kbd>
        </button>`}
      <button disabled=${!isTrimmed} onClick=${() => keepAll(review)}>Keep all <kbd>R</kbd></button>
      <span id="kept" class="wide dim">
        ${isTrimmed && `Keeps ${episode.decided.trim}, ${(length / fps).toFixed(1)} of ${(frames / fps).toFixed(1)} s`}
      </span>
      <label>
        <input type="checkbox" checked=${isKeptOnly}
          onClick=${() => update(state.playback, { isKeptOnly: !isKeptOnly })} />
        Play only what is kept <kbd>K</kbd>
      </label>
    </div>`;
}

function Timeline({ review, episode, frames, kept }) {
  const track = useRef();
  const [dragged, setDragged] = useState(null);
  const shown = dragged ?? kept;
  const suggested = parseTrim(review.opened.remarks?.suggested_trim);
  const { cutFrom } = review.opened;
  const moved = (side, to) => {
    const range = side === 0 ? [clamp(to, 0, kept[1] - 1), kept[1]] : [kept[0], clamp(to, kept[0] + 1, frames)];
    player.jump(range[side] - side);
    return range;
  };
  const handle = (name, side) => {
    const dragging = dragHandlers(track, frames, {
      show: (by) => setDragged(by === null ? null : moved(side, kept[side] + by)),
      drop: (by) => trim(review, moved(side, kept[side] + by)),
    });
    const nudge = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step) return;
      event.stopPropagation();
      trim(review, moved(side, kept[side] + step));
    };
    return html`
      <span class="handle ${name}" role="slider" tabindex="0" aria-label="The trim's ${name}" aria-valuemin="0"
        aria-valuemax=${frames} aria-valuenow=${shown[side]} style=${{ left: percent(shown[side] / frames) }}
        onKeyDown=${nudge} ...${dragging} />`;
  };
  const mark = ({ code, severity, detail, frames: [first, last] }) => html`
    <span class="mark ${severity}" title="${code}: ${detail}" style=${across(first, last + 1, frames)} />`;
  return html`
    <div id="timeline" class="wide">
      <div class="track" ref=${track} ...${scrubbing(frames)}>
        ${episode.findings.filter((found) => found.frames).map(mark)}
        <${Cuts} kept=${shown} frames=${frames} />
        ${[...gapsOf(episode), ...parseRanges(episode.decided.pauses)].map(([start, end]) => html`
          <span class="cut" style=${across(start, end, frames)} />`)}
        ${suggested && html`
          <span class="suggested" title="The suggested trim" style=${across(...suggested, frames)} />`}
        ${cutFrom !== null && html`<span class="mark red" style=${across(cutFrom, cutFrom + 1, frames)} />`}
        <span class="cursor" />
      </div>
      ${["start", "end"].map(handle)}
    </div>`;
}

function Position({ fps, frames }) {
  const [frame, setFrame] = useState(0);
  useLayoutEffect(() => player.watch(setFrame), []);
  return html`<span id="position" class="dim">${frame} / ${frames - 1} · ${(frame / fps).toFixed(2)} s</span>`;
}
