// Gives the selected episodes one task, split, outcome or property.

import { html, once } from "../html.js";
import { state, update } from "../store.js";
import { count } from "../wording.js";
import { decide, said } from "./decisions.js";
import { targetsOf, togglePauses } from "./labelling.js";
import { PROPERTY } from "./outbox.js";

export function Selection({ review }) {
  const selected = count(review.selection.size, "episode");
  const hidden = review.selection.difference(new Set(review.order)).size;
  const give = (values) => {
    decide(review, targetsOf(review), values);
    update(review, { notice: `Gave ${selected} ${said(values)}.` });
  };
  const onSubmit = (event) => {
    event.preventDefault();
    const { value } = event.target.elements["selection-task"];
    if (!value.trim()) return;
    give({ task: value.trim() });
    event.target.reset();
    document.activeElement.blur();
  };
  return html`
    <form id="selection" class="bar panel" onSubmit=${onSubmit}>
      <b>${selected} selected${hidden > 0 && `, ${hidden} of them not listed`}</b>
      <input id="selection-task" class="wide" placeholder="A task for all of them" aria-label="Task of the selection"
        maxlength="10000" autocomplete="off" required
        onKeyDown=${(event) => event.key === "Escape" && event.target.blur()} />
      <button>Set task</button>
      <button type="button" onClick=${() => give({ task: "" })}>Recorded task</button>
      <button type="button" onClick=${() => give({ split: "train" })}>Train</button>
      <button type="button" onClick=${() => give({ split: "val" })}>Val</button>
      <button type="button" onClick=${() => update(review, { selection: new Set() })}>Deselect</button>
    </form>
    ${state.isLabelling && html`<${Labels} review=${review} give=${give} />`}`;
}

function Labels({ review, give }) {
  const onSubmit = (event) => {
    event.preventDefault();
    const [, name, value] = event.target.elements.property.value.match(/^\s*([^=]*[^=\s])\s*=\s*(.*?)\s*$/) ?? [];
    if (!name) return update(review, { notice: "Give a name, = and a value, as in operator=ana." });
    give({ [PROPERTY + name]: value });
    event.target.reset();
    document.activeElement.blur();
  };
  return html`
    <form id="selection-labels" class="bar panel" onSubmit=${onSubmit}>
      <input id="property" class="wide" placeholder="A property, as in operator=ana" aria-label="Property"
        autocomplete="off" />
      <button>Set property</button>
      <button type="button" onClick=${() => give({ outcome: "success" })}>Success</button>
      <button type="button" onClick=${() => give({ outcome: "failure" })}>Failure</button>
      <button type="button" onClick=${once(() => togglePauses(review, targetsOf(review)))}>Cut or keep pauses</button>
    </form>`;
}
