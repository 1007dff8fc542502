// The panel for subtasks, the outcome and cuts. Only whoever asks for it sees it.

import { Menu } from "../controls.js";
import { html, once, useLayoutEffect, useRef } from "../html.js";
import { update } from "../store.js";
import { count } from "../wording.js";
import { decide } from "./decisions.js";
import { currentOf, episodesOf } from "./episodes.js";
import { consult, mediaUrl } from "./following.js";
import { arrange, open } from "./order.js";
import * as player from "./player.js";
import { colourOf, label, moveNearestBoundary, removeSubtask, startSubtask, subtasksOf, textsOf } from "./subtasks.js";
import { clamp } from "./timeline.js";
import { cutOut } from "./trimming.js";

const OUTCOMES = ["", "success", "failure"];
const MOST_EXAMPLES = 10;
const MOST_BOUNDARIES = 12;
// So far before and after a boundary, a picture shows which way things are going.
const AROUND_SEC = 0.4;

/** The selection if there is one, and otherwise the open episode. */
export function targetsOf(review) {
  const episodes = episodesOf(review);
  return review.selection.size ? [...review.selection].map((key) => episodes.get(key)) : [currentOf(review)];
}

export function nameSubtask(review) {
  player.play(false);
  update(review.opened, { naming: player.frame() });
}

export function nextOutcome(review) {
  const episode = currentOf(review);
  decide(review, [episode], { outcome: OUTCOMES[(OUTCOMES.indexOf(episode.decided.outcome) + 1) % OUTCOMES.length] });
}

export async function togglePauses(review, episodes = [currentOf(review)]) {
  if (episodes.every(({ decided }) => decided.pauses)) return decide(review, episodes, { pauses: "" });
  const found = await derived(review, episodes, [], "Looking for pauses…");
  if (!found) return;
  const cut = episodes.filter(({ key }) => found[key]?.pauses);
  if (cut.length) decide(review, cut, ({ key }) => ({ pauses: found[key].pauses }));
  update(review, { notice: cut.length ? `Cut the pauses of ${count(cut.length, "episode")}.` : "No pause can be cut." });
}

export async function labelTheRest(review) {
  const { task } = currentOf(review);
  const own = [...episodesOf(review).values()].filter((episode) => episode.task === task);
  if (own.some((episode) => episode.isSaving)) return update(review, { notice: "Wait until all is saved." });
  const isLabelled = ({ decided, is_proposed }) => decided.subtasks && !is_proposed;
  const examples = own.filter((episode) => isLabelled(episode) && !episode.decided.trim.includes(","));
  if (!examples.length) return update(review, { notice: "Label a take of this task first, or better three." });
  const rest = own.filter((episode) => !isLabelled(episode) && episode.subset !== "blocked");
  const found = await derived(review, rest, examples.slice(0, MOST_EXAMPLES), `Aligning ${count(rest.length, "take")}…`);
  if (!found) return;
  const proposed = rest.filter(({ key }) => found[key]?.subtasks);
  decide(review, proposed, ({ key }) => ({ subtasks: found[key].subtasks, subtask_confidence: found[key].subtask_confidence }));
  if (proposed.length) arrange(review, { filter: "proposed" });
  update(review, { notice: `Proposed subtasks for ${proposed.length} of ${count(rest.length, "take")}.` });
}

/** Confirms what is shown, and opens the least sure of the proposals that are left. */
export function confirm(review) {
  if (currentOf(review).is_proposed && subtasksOf(review).length) label(review, subtasksOf(review));
  const episodes = episodesOf(review);
  const next = review.order.find((key) => key !== review.opened.key && episodes.get(key).is_proposed);
  if (next) open(review, next);
  else update(review, { notice: "No proposal is left." });
}

function derived(review, episodes, examples, notice) {
  update(review, { notice });
  const [indices, like] = [episodes, examples].map((own) => own.map(({ index }) => index));
  return consult(review, ["derived"], { episodes: indices, like });
}

export function Labelling({ review, episode, recording }) {
  const texts = textsOf(review);
  const { naming, remarks } = review.opened;
  const hasSubtasks = subtasksOf(review).length > 0;
  const button = (action, words, key, properties) => html`
    <button onClick=${once(() => action(review))} ...${properties}>${words} ${key && html`<kbd>${key}</kbd>`}</button>`;
  const known = (text, place) => button(() => startSubtask(review, text), text, place < 9 && place + 1, {
    class: "clipped subtask", style: { backgroundColor: colourOf(texts, text) },
  });
  const stated = !episode.decided.outcome && remarks?.outcome;
  const outcomes = [["", stated ? `${stated} (recorded)` : "no outcome"], ["success"], ["failure"]];
  const properties = Object.entries(remarks?.properties ?? {}).map((property) => property.join(" = "));
  return html`
    <div id="labelling" class="panel stack">
      <div class="bar">
        ${texts.map(known)}
        ${naming === undefined ? button(nameSubtask, "New subtask", "B") : html`<${Naming} review=${review} />`}
        ${hasSubtasks && button(moveNearestBoundary, "Move boundary here", "M")}
        ${hasSubtasks && button(removeSubtask, "Remove", "Del")}
        ${episode.is_proposed
          ? button(confirm, `Confirm, ${episode.decided.subtask_confidence ?? "not"} sure`, "Y", { id: "confirm", class: "primary" })
          : hasSubtasks && button(labelTheRest, "Label the rest like these", "A")}
      </div>
      ${review.hasCameras && html`<${Boundaries} review=${review} episode=${episode} recording=${recording} />`}
      <div class="bar">
        <label>
          <${Menu} id="outcome" aria-label="Outcome" options=${outcomes} value=${episode.decided.outcome}
            choose=${(outcome) => decide(review, [episode], { outcome })} /><kbd>W</kbd>
        </label>
        ${button(cutOut, review.opened.cutFrom === null ? "Cut out from here" : "Cut up to here", "D")}
        ${button(togglePauses, episode.decided.pauses ? "Keep pauses" : "Cut pauses", "Q")}
        <span class="wide dim text">${properties.join(" · ")}</span>
      </div>
    </div>`;
}

function Naming({ review }) {
  const field = useRef();
  const { opened } = review;
  useLayoutEffect(() => field.current.focus(), []);
  const end = () => update(opened, { naming: undefined });
  const onKeyDown = ({ key, isComposing, target }) => {
    if (isComposing || !["Enter", "Escape"].includes(key)) return;
    if (key === "Enter") startSubtask(review, target.value.trim(), opened.naming);
    end();
    player.play(true);
  };
  return html`
    <input id="subtask" ref=${field} class="wide" maxlength="10000" autocomplete="off" aria-label="Subtask"
      placeholder="What begins here? Then Enter" onKeyDown=${onKeyDown} />`;
}

/** Each boundary's frame between one before and one after, so that a proposal can be judged at a glance. */
function Boundaries({ review, episode, recording: { fps, frames } }) {
  const boundaries = subtasksOf(review).filter(([start]) => start > 0).slice(0, MOST_BOUNDARIES);
  const picture = (frame) => html`
    <button key=${frame} class="picture" aria-label="Go to frame ${frame}" onClick=${() => player.jump(frame)}>
      <img alt="" src=${mediaUrl(review, episode, "frames", frame)} />
    </button>`;
  const boundary = ([start, text]) => {
    const around = [-1, 0, 1].map((side) => clamp(start + Math.round(side * AROUND_SEC * fps), 0, frames - 1));
    return html`
      <figure key=${start}>
        <div>${[...new Set(around)].map(picture)}</div>
        <figcaption class="clipped">${text} begins at the middle one, frame ${start}</figcaption>
      </figure>`;
  };
  return boundaries.length > 0 && html`<div id="boundaries">${boundaries.map(boundary)}</div>`;
}
