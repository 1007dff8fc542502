// The rig's timeline. A click on a change lists the episodes on both sides of it.

import { html, useEffect, useState } from "../html.js";
import { percent } from "../wording.js";
import { consult, mediaUrl } from "./following.js";
import { arrange } from "./order.js";

const ON_EACH_SIDE = 3;

export function Rig({ review, inspected }) {
  const [rig, setRig] = useState();
  const isBusy = review.inspection.busy || Boolean(review.inspection.progress);
  useEffect(() => void (isBusy || consult(review, ["rig"]).then(setRig)), [inspected, isBusy]);
  if (!rig) return null;
  const episodes = [...review.rows.values()].sort((a, b) => a.index - b.index);
  const placeOf = (change) => episodes.findIndex(({ index }) => index === change.episode_index);
  const picture = (episode) => html`
    <figure key=${episode.key}>
      <div class="picture"><img alt="" src=${mediaUrl(review, episode, "frames", 0)} /></div>
      <figcaption>Episode ${episode.index}</figcaption>
    </figure>`;
  const change = (own) => {
    const sides = episodes.slice(Math.max(0, placeOf(own) - ON_EACH_SIDE), placeOf(own) + ON_EACH_SIDE);
    const around = { label: `episode ${own.episode_index}`, keys: new Set(sides.map(({ key }) => key)) };
    const isChosen = review.facets.around?.label === around.label;
    return html`
      <button class="link text" onClick=${() => arrange(review, { filter: "all", facets: isChosen ? {} : { around } })}>
        From episode ${own.episode_index} on: ${own.detail}
      </button>
      ${isChosen && review.hasCameras && html`<div class="sides">${sides.map(picture)}</div>`}`;
  };
  const mark = (own) => html`<span class="mark warn" style=${{ left: percent(placeOf(own) / episodes.length) }} />`;
  return html`
    <div id="rig" class="panel stack">
      <h3>The rig, from the first episode to the last</h3>
      ${rig.changes.length > 0
        ? html`<div class="track">${rig.changes.map(mark)}</div>${rig.changes.map(change)}`
        : inspected > 0 && html`<p class="dim">No change was found in ${inspected} inspected.</p>`}
      ${rig.not_checked.map((gap) => html`<p class="dim">Not checked: ${gap}.</p>`)}
    </div>`;
}
