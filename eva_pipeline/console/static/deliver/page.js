// DELIVER: starts Dagster runs, and offers an upload only when the gate would allow it.

import { Menu } from "../controls.js";
import { html, useLayoutEffect, useMemo } from "../html.js";
import { unsavedIn } from "../review/saving.js";
import { state, update } from "../store.js";
import { count, nameEpisodes, when } from "../wording.js";
import { address, follow, isActive, launch, newDeliver } from "./launching.js";
import { Versions } from "./versions.js";

export function DeliverPage({ dataset }) {
  const { formats } = state.offer;
  const format = formats.includes(state.format) ? state.format : formats[0];
  const deliver = useMemo(() => newDeliver(dataset, format), [format]);
  useLayoutEffect(() => follow(deliver), [deliver]);
  const { standing, error, refusal } = deliver;
  const unsaved = unsavedIn(dataset);
  const isExporting = standing?.runs.some((run) => isActive(run) && run.exports.includes(format));
  const isHeld = Boolean(deliver.launch) || isExporting || unsaved > 0;
  return html`
    ${refusal && html`<div class="banner text" role="alert">${refusal.why}</div>`}
    <main id="deliver" class="stack">
      <div class="bar">
        <label>
          Format
          <${Menu} id="format" options=${formats.map((name) => [name])} value=${format} choose=${remember("format")} />
        </label>
        ${deliver.launch && html`<span class="warn" role="status">Starting the ${deliver.launch.action}…</span>`}
        ${unsaved > 0 && html`<span class="warn">Waiting for ${count(unsaved, "unsaved change")}.</span>`}
        ${deliver.take && html`<span class="warn">A take is being ${deliver.take}. An export now will not have it.</span>`}
      </div>
      ${standing
        ? html`
          <${Export} deliver=${deliver} isHeld=${isHeld} />
          <${Upload} deliver=${deliver} isHeld=${isHeld} />
          <${Versions} deliver=${deliver} isHeld=${isHeld} />
          <section class="panel">
            <h3>Runs</h3>
            <ul id="runs">
              ${standing.runs.map((run) => html`<${Run} key=${run.id} run=${run} />`)}
              ${!standing.runs.length && html`<li class="dim">None yet.</li>`}
            </ul>
          </section>`
        : error
          ? html`<p class="panel text red">${dataset} cannot be opened. ${error}</p>`
          : html`<p class="panel dim">Checking…</p>`}
    </main>`;
}

const remember = (name) => (value) => {
  localStorage[name] = value;
  update(state, { [name]: value });
};

function Export({ deliver, isHeld }) {
  const { state: freshness, reasons, subsets, skipped, has_report, runs, training_warnings } = deliver.standing;
  const last = runs.find((run) => run.exports.includes(deliver.format));
  const hasTrouble = training_warnings.length > 0 || skipped.length > 0;
  const size = ([subset, own]) => html`
    <li key=${subset}>
      <span class="dim">${subset}</span> ${count(own.episodes, "episode")}, ${count(own.frames, "frame")}
    </li>`;
  return html`
    <section class="panel stack">
      <div class="bar">
        <h3 class="wide">Export</h3>
        <button id="export" class="primary" disabled=${isHeld} onClick=${() => launch(deliver, { action: "export" })}>
          EXPORT DATASET
        </button>
      </div>
      <ul id="export-state">
        <li class="text">
          <span class=${freshness === "current" && hasTrouble ? "warn" : freshness}>${freshness}</span>${"  "}${reasons.join("; ")}${"  "}
          ${has_report && html`<a href="${address(deliver)}/report" target="_blank">QA report</a>`}
        </li>
        ${training_warnings.map((warning) => html`<li class="warn text">${warning}</li>`)}
        ${Object.entries(subsets).map(size)}
        ${skipped.length > 0 && html`<li class="warn">Left out as broken: ${nameEpisodes(skipped)}</li>`}
      </ul>
      ${last?.broken_episodes.length > 0 && html`
        <div class="bar">
          <span class="wide warn">Broken episodes stopped the last export: ${nameEpisodes(last.broken_episodes)}.</span>
          <button id="skip-broken" disabled=${isHeld}
            onClick=${() => launch(deliver, { action: "export", skip_episodes: last.broken_episodes })}>
            Export without them
          </button>
        </div>`}
    </section>`;
}

function Upload({ deliver, isHeld }) {
  const { destinations, deliveries, warnings, runs } = deliver.standing;
  const to = destinations.find(({ name }) => name === state.destination) ?? destinations[0];
  const refusal = to?.refusal ?? deliver.standing.refusal;
  const uploads = runs.filter((run) => run.uploads.some((own) => own.format === deliver.format && own.to === to?.name));
  const isUploading = uploads.some(isActive);
  const failure = !refusal && uploads[0]?.error;
  const isSound = !failure && !warnings.length && !deliver.standing.training_warnings.length;
  const tone = isSound && (!to?.delivered || deliveries.every((each) => !each.is_latest || each.is_pointed_to)) ? "good" : "dim";
  const isOffered = Boolean(to) && !refusal && !isHeld && !isUploading;
  const upload = (once) => () => launch(deliver, { action: "upload", to: to.name, once });
  return html`
    <section class="panel stack">
      <div class="bar">
        <h3 class="wide">Upload</h3>
        ${destinations.length > 1 && html`
          <label>
            To
            <${Menu} id="destination" options=${destinations.map(({ name, title }) => [name, title])} value=${to.name}
              choose=${remember("destination")} />
          </label>`}
        <button id="upload" class="primary" disabled=${!isOffered || Boolean(to.delivered)} onClick=${upload(true)}>
          UPLOAD ACCEPTED${to && ` to ${to.title}`}
        </button>
      </div>
      <ul id="gate">
        ${to?.where && html`
          <li class="text"><span class="dim">${to.has_delivery ? "Train from" : "To"}</span> ${to.where}</li>`}
        ${failure && html`<li class="red text" role="alert">The last upload failed. ${failure}</li>`}
        ${refusal
          ? html`<li class="warn text">${refusal}</li>`
          : to.delivered
            ? html`
              <li class="text">
                <span class=${tone}>Already delivered</span> on ${when(to.delivered.at * 1000)},${" "}
                as ${to.delivered.path}.${"  "}
                <button class="link" disabled=${!isOffered} onClick=${upload(false)}>Upload it again</button>
              </li>`
            : html`<li class=${tone}>The gate lets this export through.</li>`}
        ${warnings.map((warning) => html`<li class="warn text">${warning}.</li>`)}
      </ul>
      <ul id="deliveries">${deliveries.map((each) => html`<${Delivery} key=${each.id} delivery=${each} />`)}</ul>
    </section>`;
}

function Delivery({ delivery: { at, episodes, to, sent, reused, standing, is_latest, is_pointed_to, rejected_since } }) {
  const tone = !is_latest ? "dim" : rejected_since.length ? "red" : is_pointed_to ? "good" : "warn";
  const holds = !is_latest && rejected_since.length > 0 && `; it holds ${nameEpisodes(rejected_since)}, since rejected`;
  return html`
    <li class="text">
      <span class="dim">${when(at * 1000)}</span>${"  "}Delivered ${count(episodes, "episode")} to ${to}${"  "}
      <span class=${tone}>${standing}${holds}</span>
      ${sent && html`<span class="dim">${"  "}${sent} sent, ${reused} reused</span>`}
    </li>`;
}

function Run({ run }) {
  return html`
    <li class="text">
      <a href=${run.url} target="_blank">${when(run.at * 1000)}</a>${"  "}${run.what}${"  "}
      <span class=${run.state}>${run.state}</span>
      ${run.progress && html`<span class="dim">${"  "}${run.progress}</span>`}
      ${run.error && html`<div class="red indented">${run.error}</div>`}
    </li>`;
}
