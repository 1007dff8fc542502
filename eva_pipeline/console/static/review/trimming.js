// The open episode's trim: [first frame kept, first frame left out], counted in the stored episode.

import { update } from "../store.js";
import { decide } from "./decisions.js";
import { currentOf } from "./episodes.js";
import * as player from "./player.js";

export const parseRanges = (text) => (text ? text.split(",").map((range) => range.split(":").map(Number)) : []);

/** From the start of the first range to the end of the last. */
export const parseTrim = (text) => (text ? [parseRanges(text)[0][0], parseRanges(text).at(-1)[1]] : null);

/** What lies between its ranges. */
export function gapsOf(episode) {
  const ranges = parseRanges(episode.decided.trim);
  return ranges.slice(1).map(([start], n) => [ranges[n][1], start]);
}

export function keptOf(episode, frames) {
  const [start, end] = parseTrim(episode.decided.trim) ?? [0, frames];
  return [Math.min(start, frames - 1), Math.min(end, frames)];
}

export function trim(review, [start, end]) {
  const episode = currentOf(review);
  // Moving an end leaves the cuts between several ranges where they are.
  const cuts = gapsOf(episode).filter(([a, b]) => start < a && b < end);
  const isWhole = start === 0 && end === review.opened.recording.frames && !cuts.length;
  const text = isWhole ? "" : [start, ...cuts.map((cut) => cut.join(",")), end].join(":");
  if (text !== episode.decided.trim) decide(review, [episode], { trim: text });
}

/** An action on the trim, which does nothing until the episode's length is known. */
const trimming = (choose) => (review) => {
  const frames = review.opened?.recording?.frames;
  const kept = frames && choose({ review, frames, kept: keptOf(currentOf(review), frames), at: player.frame() });
  if (kept) trim(review, kept);
};

export const startHere = trimming(({ kept: [, end], at, frames }) => [at, at < end ? end : frames]);
export const endHere = trimming(({ kept: [start], at }) => [at >= start ? start : 0, at + 1]);
export const takeSuggested = trimming(({ review }) => parseTrim(review.opened.remarks?.suggested_trim));
export function keepAll(review) {
  const episode = currentOf(review);
  if (review.opened?.recording && episode.decided.trim) decide(review, [episode], { trim: "" });
}

/** The first press marks a frame. The second cuts out from there to this one, which leaves a range on each side. */
export function cutOut(review) {
  const { recording, cutFrom } = review.opened;
  if (!recording?.frames) return;
  update(review.opened, { cutFrom: cutFrom === null ? player.frame() : null });
  if (cutFrom === null) return update(review, { notice: "Go to the first frame to keep again, and press D." });
  const [from, to] = [cutFrom, player.frame()].sort((a, b) => a - b);
  const episode = currentOf(review);
  const ranges = parseRanges(episode.decided.trim || `0:${recording.frames}`)
    .flatMap(([start, end]) => [[start, Math.min(end, from)], [Math.max(start, to), end]])
    .filter(([start, end]) => start < end);
  if (ranges.length) decide(review, [episode], { trim: ranges.map((range) => range.join(":")).join(",") });
}
