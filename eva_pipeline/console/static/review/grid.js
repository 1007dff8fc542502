// The last frames of a page of unreviewed episodes, to pass many at once.
//
// A page stays as it was filled until the reviewer turns it, and a tile is never ticked behind their back.

import { html, once, useLayoutEffect } from "../html.js";
import { update } from "../store.js";
import { count } from "../wording.js";
import { decide } from "./decisions.js";
import { episodesOf, isClean, severityOf, troubleOf } from "./episodes.js";
import { mediaUrl } from "./following.js";
import { show } from "./order.js";

const TILES = 48;

export function Grid({ review }) {
  const isFilled = review.grid?.arranged === review.arranged;
  useLayoutEffect(() => {
    if (!isFilled || !waitingOn(review).length) fillPage(review, waitingIn(review).slice(0, TILES));
  }, []);
  if (!isFilled) return null;
  const { grid } = review;
  const episodes = episodesOf(review);
  const ticked = waitingOn(review).filter((episode) => isTicked(review, episode));
  const others = waitingIn(review).filter(({ key }) => !grid.keys.includes(key));
  const turn = () => {
    const unseen = others.filter(({ key }) => !grid.passedOver.has(key));
    fillPage(review, (unseen.length ? unseen : others).slice(0, TILES), unseen.length ? grid.passedOver : new Set());
  };
  const pass = () => {
    decide(review, ticked, { qc_verdict: "pass" });
    update(grid, { trusted: new Set() }); // A picture that comes late was not among those that were looked at.
  };
  const tickClean = () => update(grid, { trusted: cleanKeys(waitingOn(review)), choices: new Map() });
  const tile = (key) => episodes.has(key) && html`<${Tile} key=${key} review=${review} episode=${episodes.get(key)} />`;
  return html`
    <div class="bar">
      <span class="wide dim">Last frames of the unreviewed. Only those that inspection found clean start ticked.</span>
      <button onClick=${tickClean}>Tick the clean</button>
      <button id="pass-all" class="good" disabled=${!ticked.length}
        onClick=${once(pass)}>Pass ${count(ticked.length, "episode")}</button>
      <button id="next-page" disabled=${!others.length} onClick=${once(turn)}>Next page</button>
    </div>
    <section id="tiles">${grid.keys.length ? grid.keys.map(tile) : "Every listed episode has a verdict."}</section>`;
}

function Tile({ review, episode }) {
  const { grid } = review;
  const { key, index, verdict } = episode;
  const ticked = !verdict && isTicked(review, episode);
  const seen = (outcome) => () => update(grid, { pictures: new Map(grid.pictures).set(key, outcome) });
  const { trim } = review.rows.get(key).decided;
  const hasPicture = review.hasCameras && grid.pictures.get(key) !== "missing";
  return html`
    <figure>
      <button class="picture" role="checkbox" aria-checked=${ticked} aria-label="Episode ${index}"
        disabled=${Boolean(verdict)}
        onClick=${() => update(grid, { choices: new Map(grid.choices).set(key, !ticked) })}>
        ${hasPicture
          ? html`<img alt="" src="${mediaUrl(review, episode, "last.jpg")}&trim=${trim}"
              onLoad=${seen("shown")} onError=${seen("missing")} />`
          : html`<span class="sign">No picture</span>`}
        ${(verdict || ticked) && html`<span class="badge ${verdict ? episode.subset : ""}">${verdict ?? "✓"}</span>`}
      </button>
      <figcaption>
        <button class="link clipped" title="Open it" onClick=${() => show(review, key)}>${index} · ${episode.task}</button>
        <div class="clipped ${severityOf(episode) ?? "dim"}">${troubleOf(episode) || `score ${episode.score}`}</div>
      </figcaption>
    </figure>`;
}

function fillPage(review, episodes, passedOver = new Set()) {
  const keys = episodes.map(({ key }) => key);
  const grid = {
    arranged: review.arranged,
    keys,
    passedOver: passedOver.union(new Set(keys)),
    trusted: cleanKeys(episodes),
    choices: review.grid?.choices ?? new Map(),
    pictures: new Map([...(review.grid?.pictures ?? [])].filter(([, outcome]) => outcome === "shown")),
  };
  update(review, { grid });
}

/** A pass overrides a red flag, so without a click it takes a clean episode whose picture has been shown. */
function isTicked({ grid, hasCameras }, episode) {
  const isSeen = !hasCameras || grid.pictures.get(episode.key) === "shown";
  return grid.choices.get(episode.key) ?? (grid.trusted.has(episode.key) && isClean(episode) && isSeen);
}

const cleanKeys = (episodes) => new Set(episodes.filter(isClean).map(({ key }) => key));
const waitingIn = (review) => unreviewed(review, review.order);
const waitingOn = (review) => unreviewed(review, review.grid.keys);

function unreviewed(review, keys) {
  const episodes = episodesOf(review);
  return keys.map((key) => episodes.get(key)).filter((episode) => episode && !episode.verdict);
}
