// One episode under review: its findings, its plots and its history.

import { $, entry, make, span, when } from "./page.js";
import * as player from "./player.js";

const POINTS = 400;
// A joint that hardly moves is drawn flat, not as its own noise.
const LEAST_RANGE = 0.05;

export function showDetail({ findings, joints, frames, not_checked, history }) {
  const jumps = (element, { frames: own }) => {
    element.onclick = (event) => {
      event.stopPropagation();
      if (own) player.jump(own[0]);
    };
    return element;
  };
  const marks = findings.filter((found) => found.frames).map((found) => {
    const mark = make("div", { className: `mark ${found.severity}`, title: `${found.code}: ${found.detail}` });
    const [first, last] = found.frames.map((frame) => (100 * Math.min(frame, frames - 1)) / Math.max(1, frames - 1));
    Object.assign(mark.style, { left: `${first}%`, width: `${last - first}%` });
    return jumps(mark, found);
  });
  $("timeline").replaceChildren(...marks, span("cursor"));
  $("findings").replaceChildren(
    ...findings.map((found) => jumps(entry(span(found.severity, found.code), `  ${found.detail}`, found.frames && span("dim", `  → frame ${found.frames[0]}`)), found)),
  );
  $("plots").replaceChildren(...joints.map(plot));
  $("footnotes").replaceChildren(
    ...not_checked.map((gap) => entry(`Not checked: ${gap.code}, as ${gap.reason}.`)),
    ...history.map((change) => entry(`${when(change.at)}  ${said(change)}`)),
  );
}

function said(change) {
  const verdict = "qc_verdict" in change && (change.qc_verdict ?? "verdict cleared");
  const note = "qc_note" in change && (change.qc_note ? `note: ${change.qc_note}` : "no note");
  return [verdict, note].filter(Boolean).join(", ");
}

function plot(joint) {
  const roles = ["state", "command"].filter((role) => joint[role]);
  const all = roles.flatMap((role) => joint[role]);
  const [low, high] = [all.reduce((a, b) => Math.min(a, b)), all.reduce((a, b) => Math.max(a, b))];
  const height = (value) => 50 - (90 * (value - (low + high) / 2)) / Math.max(high - low, LEAST_RANGE);
  const svg = drawing("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" });
  for (const role of roles) {
    const points = extremes(joint[role]).map((at) => `${(100 * at) / Math.max(1, joint[role].length - 1)},${height(joint[role][at])}`);
    svg.append(drawing("polyline", { class: role, points: points.join(" ") }));
  }
  const caption = make("figcaption", {}, span("", joint.name), span("", `${low.toFixed(2)}…${high.toFixed(2)}`.replaceAll("-0.00", "0.00")));
  return player.scrubs(make("figure", {}, caption, svg, span("cursor")));
}

/** The frames to draw: the lowest and the highest of each stretch, so that a spike survives. */
function extremes(values) {
  const step = Math.ceil(values.length / POINTS);
  const frames = [];
  for (let start = 0; start < values.length; start += step) {
    const part = values.slice(start, start + step);
    const own = [Math.min(...part), Math.max(...part)].map((value) => start + part.indexOf(value));
    frames.push(...new Set(own.sort((a, b) => a - b)));
  }
  return frames;
}

function drawing(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const name in attributes) element.setAttribute(name, attributes[name]);
  return element;
}
