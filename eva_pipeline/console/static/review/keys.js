// The review page's keys, and their list.

import { Dialog } from "../controls.js";
import { html } from "../html.js";
import { state, update } from "../store.js";
import { enlarge } from "./cameras.js";
import { toggleComparison } from "./comparison.js";
import { decide, judge, undo } from "./decisions.js";
import { currentOf } from "./episodes.js";
import { confirm, labelTheRest, nameSubtask, nextOutcome, targetsOf, togglePauses } from "./labelling.js";
import { move, toggleSelected } from "./order.js";
import * as player from "./player.js";
import { moveNearestBoundary, removeSubtask, startSubtask, textsOf } from "./subtasks.js";
import { cutOut, endHere, keepAll, startHere, takeSuggested } from "./trimming.js";

const toggleView = (view) => (review) => update(review, { view: review.view === view ? "episode" : view });

const ANYWHERE = [
  ["u", "Undo", undo],
  ["g", "Grid of last frames", toggleView("grid")],
  ["s", "Overview", toggleView("overview")],
  ["?", "This list", () => update(state, { dialog: "keys" })],
];
const ON_AN_EPISODE = [
  ["p", "Pass, and move on", (review) => judge(review, "pass")],
  ["f", "Fail, and move on", (review) => judge(review, "fail")],
  ["c", "Clear the verdict", (review) => judge(review, "")],
  ["n", "Write a note. Enter saves it, Escape does not", () => document.getElementById("note").focus()],
  ["e", "Edit the task, or the selection's", editTask],
  ["v", "Train or val, for the selection if there is one", toggleSplit],
  ["x", "Select the episode", (review) => toggleSelected(review, review.opened.key)],
  ["i", "Keep from this frame", startHere],
  ["o", "Keep up to this frame", endHere],
  ["t", "Take the suggested trim", takeSuggested],
  ["r", "Remove the trim", keepAll],
  ["k", "Play only what is kept, or all", () => update(state.playback, { isKeptOnly: !state.playback.isKeptOnly })],
  ["l", "Labels: subtasks, outcome and cuts", () => update(state, { isLabelling: !state.isLabelling })],
  ["j", "Another take side by side", toggleComparison],
  ["ArrowDown", "Next episode", (review) => move(review, 1)],
  ["ArrowUp", "Previous episode", (review) => move(review, -1)],
  [" ", "Play or pause", () => player.play()],
  ["ArrowRight", "Next frame", () => player.jump(player.frame() + 1)],
  ["ArrowLeft", "Previous frame", () => player.jump(player.frame() - 1)],
  ["]", "Faster", () => player.changeSpeed(1)],
  ["[", "Slower", () => player.changeSpeed(-1)],
  ["1…9", "Enlarge a camera", (review, digit) => enlarge(review, review.opened.recording?.cameras?.[digit - 1])],
];

const WHILE_LABELLING = [
  ["1…9", "That subtask begins here", (review, digit) => startSubtask(review, textsOf(review)[digit - 1])],
  ["b", "A new subtask begins here", nameSubtask],
  ["m", "Move the nearest boundary here", moveNearestBoundary],
  ["Delete", "Remove this subtask", removeSubtask],
  ["a", "Label the rest like these", labelTheRest],
  ["y", "Confirm, and go to the next proposal", confirm],
  ["w", "Success, failure or no outcome", nextOutcome],
  ["d", "Cut out from here, and then up to here", cutOut],
  ["q", "Cut the pauses, or keep them", (review) => togglePauses(review)],
];

export function onKey(review, event) {
  const labelling = state.isLabelling && review.opened?.recording?.frames ? WHILE_LABELLING : [];
  const isOnEpisode = review.view === "episode" && currentOf(review);
  const keys = isOnEpisode ? [...labelling, ...ON_AN_EPISODE, ...ANYWHERE] : ANYWHERE;
  const pressed = /^[1-9]$/.test(event.key) ? "1…9" : event.key.replace("Backspace", "Delete");
  const [key, , action] = keys.find(([own]) => own.toLowerCase() === pressed.toLowerCase()) ?? [];
  const isArrow = pressed.startsWith("Arrow");
  const isForControl = event.target.matches?.(pressed === " " ? "select, input" : "select") && (isArrow || key === " ");
  if (!action || isForControl) return;
  event.preventDefault();
  // A key held down must not judge episodes that nobody saw.
  if (!event.repeat || isArrow) action(review, event.key);
}

export function KeyList() {
  const nameOf = (key) => (key.length > 1 ? key.replace("Arrow", "") : key.toUpperCase().replace(" ", "Space"));
  const row = ([key, meaning]) => html`<div><kbd>${nameOf(key)}</kbd>${meaning}</div>`;
  return html`
    <${Dialog} title="Keys" onClose=${() => update(state, { dialog: null })}>
      <div id="keys" class="keys">${[...ON_AN_EPISODE, ...ANYWHERE].map(row)}</div>
      ${state.isLabelling && html`<h3>While labelling</h3><div class="keys">${WHILE_LABELLING.map(row)}</div>`}
      <button>Close</button>
    <//>`;
}

function editTask(review) {
  const field = document.getElementById(review.selection.size ? "selection-task" : "task");
  field.focus();
  field.select();
}

function toggleSplit(review) {
  const episodes = targetsOf(review);
  decide(review, episodes, { split: episodes.every(({ split }) => split === "val") ? "train" : "val" });
}
