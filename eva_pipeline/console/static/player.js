// Plays an episode's cameras in step. The first video that works is the clock; without one, the wall is.

import { $, ask, make, span } from "./page.js";

let videos = [];
let fps = 30;
let frames = 1;
let time = 0;
let isPlaying = true;
let tickedAt = 0;

const speed = () => Number($("speed").value);
export const frame = () => Math.min(frames - 1, Math.floor(time * fps));

export function load(sources, rate, length) {
  for (const video of videos) {
    video.onerror = null;
    video.removeAttribute("src"); // Frees its connection and its decoder at once.
    video.load();
  }
  [fps, frames, time] = [rate, length, 0];
  videos = sources.map(({ url }) => make("video", { src: url, muted: true, playsInline: true }));
  const figures = sources.map(({ name, url }, at) => {
    const caption = make("figcaption", {}, name);
    videos[at].onerror = () => ask(url).catch((error) => caption.append(span("red", ` does not play: ${error.message}`)));
    return make("figure", {}, videos[at], caption);
  });
  $("cameras").replaceChildren(...figures);
  play(sources.length > 0 || length > 1);
}

export function play(on = !isPlaying) {
  if (on && frame() === frames - 1) seek(0);
  if (!on) seek(frame());
  isPlaying = on;
  $("play").textContent = on ? "Pause" : "Play";
}

export function seek(target) {
  // The middle of a frame is clear of rounding on both sides.
  time = (Math.max(0, Math.min(frames - 1, target)) + 0.5) / fps;
  for (const video of videos) {
    video.pause();
    video.currentTime = time;
  }
}

export function jump(target) {
  play(false);
  seek(target);
}

export function changeSpeed(step) {
  const select = $("speed");
  select.selectedIndex = Math.max(0, Math.min(select.length - 1, select.selectedIndex + step));
}

function advance(elapsedSec) {
  const live = videos.filter((video) => !video.error && !(video.duration <= time + 0.001));
  if (live.some((video) => video.readyState < video.HAVE_CURRENT_DATA || video.seeking)) {
    for (const video of live) video.pause();
    return;
  }
  time = live.length ? live[0].currentTime : time + elapsedSec * speed();
  for (const video of live) {
    // Small drift is steered away, since a seek would stall the picture.
    const behindSec = time - video.currentTime;
    if (Math.abs(behindSec) > 0.3 * speed()) video.currentTime = time;
    const rate = speed() * (Math.abs(behindSec) < 0.5 / fps ? 1 : 1 + 0.25 * Math.sign(behindSec));
    if (video.playbackRate !== rate) video.playbackRate = rate;
    if (video.paused && !video.ended) video.play().catch(() => {}); // A pause can overtake it.
  }
  if (time * fps >= frames - 0.5) play(false);
}

function tick(now) {
  if (isPlaying) advance((now - tickedAt) / 1000);
  tickedAt = now;
  $("episode").style.setProperty("--at", `${(100 * frame()) / Math.max(1, frames - 1)}%`);
  const position = `${frame()} / ${frames - 1} · ${(frame() / fps).toFixed(2)} s`;
  if ($("position").textContent !== position) $("position").textContent = position;
  requestAnimationFrame(tick);
}

/** Makes a click on an element go to the frame that lies that far across it. */
export function scrubs(element) {
  element.onclick = (event) => {
    const box = element.getBoundingClientRect();
    jump(Math.round(((event.clientX - box.left) / box.width) * (frames - 1)));
  };
  return element;
}

$("play").onclick = () => play();
scrubs($("timeline"));
requestAnimationFrame(tick);
