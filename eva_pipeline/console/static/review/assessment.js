// What is known of the open episode: where it will land, its score, its findings and its history.

import { html, once } from "../html.js";
import { count, percent, when } from "../wording.js";
import { judge, said } from "./decisions.js";
import { codesOf, severityOf } from "./episodes.js";
import * as player from "./player.js";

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
    ? `${episode.why} by ${last.reviewer}`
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
  const part = ([name, value]) => html`
    <span key=${name} class="part">
      <span class="dim">${name}</span> ${value}
      <span class="meter"><span class=${toneOf(value)} style=${{ width: percent(value / 100) }} /></span>
    </span>`;
  return html`
    <div id="score" class="bar" title="The score is the product of its parts">
      <b class=${toneOf(episode.score)}>Score ${episode.score}</b>${Object.entries(episode.score_parts).map(part)}
    </div>
    ${!episode.verdict && episode.resemblance?.suspicion > 0.5 && html`
      <div id="resemblance" class="dim">
        Like the failed ${episode.resemblance.like.join(" and ")}, in ${episode.resemblance.why}.</div>`}`;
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

export function Remarks({ remarks: { error, history = [], not_checked: gaps = [] } }) {
  const entry = (change) => html`
    <li class="text">${when(change.at)}${"  "}${change.reviewer ?? (change.via ? `from ${change.via}` : "someone")}: ${said(change)}</li>`;
  const reason = ([why, own]) => html`<li>Not checked: ${own.map(({ code }) => code).join(", ")}, as ${why}.</li>`;
  return html`
    ${error && html`<p class="red text">${error}</p>`}
    <ul id="history" class="dim">${history.toReversed().map(entry)}</ul>
    <ul class="dim">${[...Map.groupBy(gaps, (gap) => gap.reason)].map(reason)}</ul>`;
}
