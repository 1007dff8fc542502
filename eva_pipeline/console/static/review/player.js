// Plays an episode's cameras in step. The video that is furthest behind is the clock; without one, the wall is.
// The time changes with every picture, so it is kept here and not in the store.

import { state, update } from "../store.js";

export const SPEEDS = [0.5, 1, 2, 3, 4];
// A video that is ahead is slowed, and beyond this much it waits. A seek would stall the picture.
const MOST_AHEAD_SEC = 0.1;
const SLOWED = 0.75;

const watchers = new Set();
let videos = [];
let fps = 30;
let frames = 1;
let kept = [0, 1];
let time = 0;

export const frame = () => Math.min(frames - 1, Math.floor(time * fps));
const playedRange = () => (state.playback.isKeptOnly ? kept : [0, frames]);

/** Plays the videos from the start of what is kept. Returns the function that lets go of them. */
export function attach(elements, recording) {
  [videos, fps, frames] = [elements, recording.fps, recording.frames];
  seek(playedRange()[0]);
  play(true);
  let tickedAt = performance.now();
  let request = requestAnimationFrame(function tick(now) {
    if (state.playback.isPlaying) advance(Math.max(0, now - tickedAt) / 1000);
    tickedAt = now;
    request = requestAnimationFrame(tick);
  });
  return () => {
    cancelAnimationFrame(request);
    for (const video of elements) {
      video.removeAttribute("src"); // Frees its connection and its decoder at once.
      video.load();
    }
    [videos, frames] = [[], 1];
    setTime(0);
  };
}

/** For a video that has been loaded late, or again. */
export function catchUp(video) {
  if (isSeeking(video) || Math.abs(video.currentTime - time) > 1 / fps) seekVideo(video, time);
}

export function keep(range) {
  kept = range;
}

/** Tells the watcher each new frame. Returns the function that stops it. */
export function watch(watcher) {
  watchers.add(watcher);
  watcher(frame());
  return () => watchers.delete(watcher);
}

export function play(isPlaying = !state.playback.isPlaying) {
  const [start, end] = playedRange();
  if (!isPlaying) seek(frame());
  else if (frame() < start || frame() >= end - 1) seek(start);
  update(state.playback, { isPlaying });
}

export function jump(target) {
  update(state.playback, { isPlaying: false });
  seek(target);
}

export function changeSpeed(step) {
  update(state.playback, { speed: SPEEDS[SPEEDS.indexOf(state.playback.speed) + step] ?? state.playback.speed });
}

function seek(target) {
  // The middle of a frame is clear of rounding on both sides.
  setTime((Math.max(0, Math.min(frames - 1, target)) + 0.5) / fps);
  for (const video of videos) {
    video.pause();
    seekVideo(video, time);
  }
}

/** One seek at a time: Chromium hangs for good if a seek is overtaken by another, and then asked for again. */
function seekVideo(video, seconds) {
  video.onseeked = video.seeking ? () => seekVideo(video, seconds) : null;
  if (!video.seeking) video.currentTime = seconds;
}

const isSeeking = (video) => video.seeking || Boolean(video.onseeked);

function setTime(seconds) {
  time = seconds;
  for (const watcher of watchers) watcher(frame());
}

function advance(elapsedSec) {
  const { speed } = state.playback;
  const live = videos.filter((video) => !video.error && !video.ended && !(video.duration <= time + 0.001));
  if (live.some((video) => video.readyState < video.HAVE_CURRENT_DATA || isSeeking(video))) {
    for (const video of live) video.pause();
    return;
  }
  const now = live.length ? Math.min(...live.map((video) => video.currentTime)) : time + elapsedSec * speed;
  const [start, end] = playedRange();
  if (now * fps >= end - 0.5) return jump(end - 1);
  if (now * fps < start) return seek(start);
  setTime(now);
  for (const video of live) {
    const aheadSec = (video.currentTime - time) / Math.max(1, speed);
    const rate = aheadSec > 0.5 / fps ? SLOWED * speed : speed;
    if (video.playbackRate !== rate) video.playbackRate = rate;
    if (aheadSec > MOST_AHEAD_SEC) video.pause();
    else if (video.paused) video.play().catch(() => {}); // A pause can overtake it.
  }
}

// A hidden tab gets no ticks, so its videos would run on unsteered.
document.addEventListener("visibilitychange", () => document.hidden && play(false));
