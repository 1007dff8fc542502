// What is known of the open episode: where it will land, its score, its findings and its history.

import { html, once } from "../html.js";
import { count, percent, when } from "../wording.js";
import { toggleComparison } from "./comparison.js";
import { judge, said } from "./decisions.js";
import { acknowledge, codesOf, severityOf, unseenNames } from "./episodes.js";
import * as player from "./player.js";

const UNDO = "an undo";
const RATIOS = { time: "time", path: "path", roughness: "jerkiness" };

export function Landing({ review, episode }) {
  const [tone, text] = landing(episode, review.rows.get(episode.key), review.opened.remarks?.history ?? []);
  const isOverlooked = !episode.verdict && episode.subset === "accepted" && severityOf(episode) === "red";
  return html`
    <span id="landing" class="text ${tone}">${text}</span>
    ${isOverlooked && html`<button class="danger" onClick=${once(() => judge(review, "fail"))}>Reject it</button>`}`;
}

/** Its tone and its words. It is green only when nothing speaks against the episode. */
function landing(episode, saved, history) {
  if (episode.verdict !== saved.verdict) return ["dim", `Saving: ${episode.verdict ?? "no verdict"}…`];
  if (episode.subset === "blocked") return ["red", `Blocks the export: ${episode.why}`];
  const last = history.findLast((entry) => "qc_verdict" in entry);
  const why = episode.verdict && last?.qc_verdict === episode.verdict && last.reviewer
    ? `${episode.why}${last.via === UNDO ? ", restored" : ""} by ${last.reviewer}`
    : episode.why;
  if (episode.subset === "rejected") return ["red", `Will be rejected: ${why}`];
  if (episode.is_doubtful) return ["warn", `Will be accepted: ${why}`];
  const [reds, warnings] = [codesOf(episode, "red"), codesOf(episode, "warn")];
  if (episode.verdict && reds.length) return ["warn", `Will be accepted: ${why}, despite ${reds.join(", ")}`];
  if (episode.verdict) return ["good", `Will be accepted: ${why}`];
  if (reds.length) return ["red", "Has red findings, and is not rejected yet"];
  if (warnings.length) return ["warn", `Will be accepted, with ${count(warnings.length, "warning")}`];
  if (!episode.inspected) return ["dim", "Not inspected yet; it would be accepted"];
  return ["good", "Will be accepted: nothing was found"];
}

export function Score({ review, episode }) {
  if (!episode.inspected) {
    return html`<div id="score" class="dim">${review.inspection.busy ? "Inspecting…" : "No score yet"}</div>`;
  }
  const ratios = review.opened.remarks?.ratios ?? {};
  const unusual = Object.entries(RATIOS)
    .filter(([name]) => ratios[name] > 1.2)
    .map(([name, words]) => `${ratios[name].toFixed(1)} times the ${words}`);
  const part = ([name, value]) => html`
    <span key=${name} class="part">
      <span class="dim">${name}</span> ${value}
      <span class="meter"><span class=${toneOf(value)} style=${{ width: percent(value / 100) }} /></span>
    </span>`;
  return html`
    <div id="score" class="bar" title="The score is the product of its parts">
      <b class=${toneOf(episode.score)}>Score ${episode.score}</b>${Object.entries(episode.score_parts).map(part)}
    </div>
    ${unusual.length > 0 && html`<div id="ratios" class="dim">Against the task's usual take: ${unusual.join(", ")}.</div>`}
    ${!episode.verdict && episode.resemblance?.suspicion > 0.5 && html`
      <div id="resemblance" class="dim">
        Like the failed ${episode.resemblance.like.join(" and ")}, in ${episode.resemblance.why}.${" "}
        <button class="link" onClick=${() => toggleComparison(review)}>Side by side <kbd>J</kbd></button>
      </div>`}`;
}

const toneOf = (score) => (score <= 20 ? "red" : score <= 80 ? "warn" : "good");

export function Findings({ episode }) {
  const finding = ({ code, severity, detail, frames }) => html`
    <li class="text">
      <span class=${severity}>${code}</span>${"  "}${detail}${"  "}
      ${frames && html`<button class="link" onClick=${() => player.jump(frames[0])}>→ frame ${frames[0]}</button>`}
    </li>`;
  return episode.findings.length > 0 && html`<ul id="findings">${episode.findings.map(finding)}</ul>`;
}

function authorOf({ reviewer, via }) {
  if (via === UNDO) return `${reviewer ?? "someone"}, undoing`;
  return reviewer ?? (via ? `from ${via}` : "someone");
}

/** What others have decided since the episode was opened. Until it is acknowledged, a change to it is a conflict. */
export function Meanwhile({ review, episode }) {
  const names = Object.fromEntries(unseenNames(episode).map((name) => [name]));
  const author = review.opened.remarks?.history?.findLast((entry) => Object.keys(names).some((name) => name in entry));
  return Object.keys(names).length > 0 && html`
    <div id="meanwhile" class="bar panel warn" role="status">
      <span class="wide text">Since you opened it, ${author?.reviewer ?? "someone"} gave it: ${said(episode.decided, names)}.</span>
      <button onClick=${() => acknowledge(review, [episode.key])}>Seen</button>
    </div>`;
}

export function Remarks({ remarks: { error, history = [], not_checked: gaps = [] } }) {
  const entry = (change) => html`
    <li class="text">${when(change.at)}${"  "}${authorOf(change)}: ${said(change)}</li>`;
  const reason = ([why, own]) => html`<li>Not checked: ${own.map(({ code }) => code).join(", ")}, as ${why}.</li>`;
  return html`
    ${error && html`<p class="red text">${error}</p>`}
    <ul id="history" class="dim">${history.toReversed().map(entry)}</ul>
    <ul class="dim">${[...Map.groupBy(gaps, (gap) => gap.reason)].map(reason)}</ul>`;
}
