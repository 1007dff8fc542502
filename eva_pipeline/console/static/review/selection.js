// Gives the selected episodes one task, split, outcome or property.

import { html, once, useState } from "../html.js";
import { state, update } from "../store.js";
import { count } from "../wording.js";
import { decide, said } from "./decisions.js";
import { targetsOf, togglePauses } from "./labelling.js";
import { PROPERTY } from "./outbox.js";

export function Selection({ review }) {
  const [task, setTask] = useState("");
  const selected = count(review.selection.size, "episode");
  const hidden = review.selection.difference(new Set(review.order)).size;
  const give = (values) => {
    decide(review, targetsOf(review), values);
    update(review, { notice: `Gave ${selected} ${said(values)}.` });
  };
  const onSubmit = (event) => {
    event.preventDefault();
    give({ task: task.trim() });
    setTask("");
    document.activeElement.blur();
  };
  return html`
    <form id="selection" class="bar panel" onSubmit=${onSubmit}>
      <b>${selected} selected${hidden > 0 && `, ${hidden} of them not listed`}</b>
      <input id="selection-task" class="wide" placeholder="A task for all of them" aria-label="Task of the selection"
        maxlength="10000" autocomplete="off" value=${task} onInput=${({ target }) => setTask(target.value)}
        onKeyDown=${(event) => event.key === "Escape" && event.target.blur()} />
      <button disabled=${!task.trim()}>Set task</button>
      <button type="button" onClick=${() => give({ task: "" })}>Recorded task</button>
      <button type="button" onClick=${() => give({ split: "train" })}>Train</button>
      <button type="button" onClick=${() => give({ split: "val" })}>Val</button>
      <button type="button" onClick=${() => update(review, { selection: new Set() })}>Deselect</button>
    </form>
    ${state.isLabelling && html`<${Labels} review=${review} give=${give} />`}`;
}

function Labels({ review, give }) {
  const [typed, setTyped] = useState("");
  const [, name, value] = typed.match(/^\s*([^=]*[^=\s])\s*=\s*(.*?)\s*$/) ?? [];
  const onSubmit = (event) => {
    event.preventDefault();
    give({ [PROPERTY + name]: value });
    setTyped("");
    document.activeElement.blur();
  };
  return html`
    <form id="selection-labels" class="bar panel" onSubmit=${onSubmit}>
      <input id="property" class="wide" placeholder="A property, as in operator=ana" aria-label="Property"
        autocomplete="off" value=${typed} onInput=${({ target }) => setTyped(target.value)} />
      <button disabled=${!name}>Set property</button>
      <button type="button" onClick=${() => give({ outcome: "success" })}>Success</button>
      <button type="button" onClick=${() => give({ outcome: "failure" })}>Failure</button>
      <button type="button" onClick=${once(() => togglePauses(review, targetsOf(review)))}>Cut or keep pauses</button>
    </form>`;
}
