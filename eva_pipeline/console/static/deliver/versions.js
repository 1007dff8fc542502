// The dataset's versions, what has changed since the last delivery, and a tag for the export as it stands.

import { html, useEffect, useState } from "../html.js";
import { ask, path } from "../server.js";
import { count, number, when } from "../wording.js";
import { address } from "./launching.js";

const MOST_SHOWN = 8;
const KINDS = ["added", "removed", "changed"];

export function Versions({ deliver, isHeld }) {
  const { state, version, reasons, deliveries } = deliver.standing;
  const [found, setFound] = useState(null);
  const [tagging, setTagging] = useState({ tag: "" });
  const load = () => ask(path("datasets", deliver.dataset, "versions")).then(setFound, () => setFound(null));
  useEffect(() => void load(), [state, version, reasons.join(), deliveries.length]);
  if (!found?.versions.length) return null;
  const onSubmit = async (event) => {
    event.preventDefault();
    const tag = event.target.elements.tag.value.trim();
    setTagging({ tag, isBusy: true });
    const error = await ask(`${address(deliver)}/tag`, { body: { tag, version } }).catch((caught) => caught);
    setTagging(error ? { tag, error: error.message } : { tag: "" });
    load();
  };
  const line = ({ id, published_at, accepted, tags, deliveries: own }) => html`
    <li class="text">
      <span class="dim">${when(published_at)}</span>${"  "}${id}${"  "}${number(accepted)} accepted${"  "}
      <b>${tags.join(" ")}</b>${own.length > 0 && html`<span class="dim">${"  "}delivered</span>`}
    </li>`;
  return html`
    <section id="versions" class="panel stack">
      <form class="bar" onSubmit=${onSubmit}>
        <h3 class="wide">Versions</h3>
        <input id="tag" placeholder="A tag, as in v1" aria-label="Tag" autocomplete="off" required value=${tagging.tag}
          onInput=${({ target }) => setTagging({ tag: target.value })} />
        <button disabled=${isHeld || state !== "current" || tagging.isBusy}>Tag this export</button>
      </form>
      ${tagging.error && html`<p class="red text" role="alert">${tagging.error}</p>`}
      ${found.since_delivery && html`<${Changes} changes=${found.since_delivery} />`}
      <ul>${found.versions.slice(0, MOST_SHOWN).map(line)}</ul>
    </section>`;
}

function Changes({ changes }) {
  const all = KINDS.flatMap((kind) => changes[kind].map((own) => ({ ...own, kind })));
  const settings = Object.keys(changes.settings);
  const line = ({ kind, episode_index, why, by }) => html`
    <li class="text indented">Episode ${episode_index} ${kind}: ${why}${by.length > 0 && `, by ${by.join(", ")}`}</li>`;
  return html`
    <ul id="since-delivery">
      <li>Since the last delivery: ${KINDS.map((kind) => `${number(changes[kind].length)} ${kind}`).join(", ")}.</li>
      ${all.slice(0, MOST_SHOWN).map(line)}
      ${all.length > MOST_SHOWN && html`<li class="dim indented">And ${count(all.length - MOST_SHOWN, "other")}.</li>`}
      ${settings.length > 0 && html`<li class="text indented">For all episodes: ${settings.join(", ")}</li>`}
    </ul>`;
}
