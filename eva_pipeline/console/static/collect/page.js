// COLLECT: a remote control for the recorder.

import { Menu, useKeys } from "../controls.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "../html.js";
import { path, pause, repeat } from "../server.js";
import { count } from "../wording.js";
import { nameOperator, newCollect, selectionOf, send, toggle, watch } from "./remote.js";

const PREVIEW_MS = 80;
const PREVIEW_RETRY_MS = 1000;

export function CollectPage() {
  const collect = useMemo(newCollect, []);
  useLayoutEffect(() => watch(collect), []);
  useKeys(onKey, collect);
  const { status, absence, refusal } = collect;
  if (!status) {
    return html`
      <main>
        <div class="panel bar large">
          <span class="wide text ${absence ? "warn" : "dim"}">${absence ?? "Asking the recorder…"}</span>
          ${collect.wasRecording && html`
            <button disabled=${Boolean(collect.command)} onClick=${() => send(collect, "stop")}>STOP</button>`}
        </div>
      </main>`;
  }
  return html`
    ${refusal && html`<div class="banner text" role="alert">${refusal.why}</div>`}
    <main id="collect" class="stack">
      <div class="bar"><${Selection} collect=${collect} /><${Buttons} collect=${collect} /></div>
      <${Prompt} status=${status} />
      <${Condition} status=${status} />
      ${status.cancelled && html`
        <div id="cancelled" class="bar panel">
          <span class="wide text">
            Cancelled a take of ${count(status.cancelled.frames, "frame")}: ${status.cancelled.task}.${" "}
            <span class="dim">It is kept until the next START.</span>
          </span>
          <button id="restore" onClick=${() => send(collect, "restore")}>Undo, and save it <kbd>U</kbd></button>
        </div>`}
      <div id="previews" class="cameras">
        ${status.robot.cameras.map((camera) => html`<${Preview} key=${camera} camera=${camera} />`)}
      </div>
      ${status.color_warning && html`<p class="warn">${status.color_warning}</p>`}
      <section class="panel stack">
        <h3>Latest takes and the save queue</h3>
        <ul id="takes">
          ${status.takes.map((take) => html`<${Take} key=${take.id} take=${take} />`)}
          ${!status.takes.length && html`<li class="dim">None yet.</li>`}
        </ul>
        ${status.takes.some((take) => take.state === "failed") && html`
          <div><button onClick=${() => send(collect, "retry")}>Retry failed saves</button></div>`}
      </section>
    </main>`;
}

/** Space is the take's, whichever button has the focus but Undo: it must never press ARM or CANCEL. */
function onKey(collect, event) {
  const key = event.key.toLowerCase();
  if (key !== " " && !(key === "u" && collect.status?.cancelled)) return;
  event.preventDefault();
  if (event.repeat) return;
  if (key === " " && event.target.id !== "restore") toggle(collect);
  else send(collect, "restore");
}

function Selection({ collect }) {
  const { targets, recording } = collect.status;
  const selection = selectionOf(collect);
  if (!selection) return html`<span class="wide warn">There is no prompt. Add one under [collection.tasks].</span>`;
  // The command line can select a dataset or a prompt that the settings do not have.
  const choices = [...targets, selection];
  const datasets = [...new Set(choices.map(({ dataset }) => dataset))];
  const own = Map.groupBy(choices.filter(({ dataset }) => dataset === selection.dataset), ({ task }) => task);
  const prompt = ([task, [{ accepted, target }]]) =>
    [task, accepted === undefined ? task : `${task}  [${progress(accepted, target)}]`];
  const disabled = Boolean(recording || collect.command);
  return html`
    <label>
      Dataset
      <${Menu} id="take-dataset" disabled=${disabled} options=${datasets.map((name) => [name])}
        value=${selection.dataset}
        choose=${(name) => send(collect, "select", choices.find(({ dataset }) => dataset === name))} />
    </label>
    <label class="wide">
      Prompt
      <${Menu} id="take-prompt" disabled=${disabled} options=${[...own].map(prompt)} value=${selection.task}
        choose=${(task) => send(collect, "select", { dataset: selection.dataset, task })} />
    </label>
    <label>
      Operator
      <input id="operator" size="10" maxlength="100" autocomplete="off" disabled=${disabled}
        key=${collect.status.operator} defaultValue=${collect.status.operator ?? ""}
        onKeyDown=${({ key, target }) => key === "Enter" && target.blur()}
        onChange=${({ target }) => nameOperator(collect, target.value)} />
    </label>`;
}

/** A menu cuts a long prompt off. */
function Prompt({ status: { selection, targets } }) {
  const own = targets.find(({ dataset, task }) => dataset === selection?.dataset && task === selection.task);
  return selection && html`
    <p id="prompt" class="text">
      ${selection.task}${own && html`<span class="dim">${"  "}${progress(own.accepted, own.target)}</span>`}
    </p>`;
}

function Buttons({ collect }) {
  const { recording, robot, selection } = collect.status;
  const button = (name, isOffered, properties) => html`
    <button id=${name} disabled=${!isOffered || Boolean(collect.command)} ...${properties}
      onClick=${() => send(collect, name, name === "start" ? selection : {})}>${name.toUpperCase()}</button>`;
  return html`
    <div class="bar large">
      ${robot.can_arm && button("arm", true, { title: "The follower arms will move" })}
      ${robot.can_arm && button("disarm", !recording)}
      ${button("start", !recording && selection, { class: "primary", title: "Space" })}
      ${button("stop", recording, { class: "primary", title: "Space" })}
      ${button("cancel", recording)}
    </div>`;
}

function Condition({ status: { recording, robot, behind, notice } }) {
  const troubles = [
    robot.armed && "Armed.",
    robot.can_arm && robot.armed === false && "Not armed.",
    robot.can_arm && robot.armed === null && "The robot may be armed: it does not show.",
    robot.silent && "The robot is silent.",
    ...robot.problems,
    behind && "Encoding is behind.",
    notice,
  ];
  return html`
    <h2 id="recorder-state">
      ${recording
        ? html`<span class="red">● Recording ${recording.seconds.toFixed(1)} s</span>`
        : html`<span class="dim">Idle</span>`}
      ${troubles.filter(Boolean).map((text) => html`<span class="warn"> · ${text}</span>`)}
    </h2>`;
}

function Preview({ camera }) {
  const image = useRef();
  const [isShown, setShown] = useState(false);
  useLayoutEffect(() => {
    const element = image.current;
    const show = async () => {
      element.src = `${path("recorder", "preview", camera)}?${Date.now()}`;
      const isShown = await element.decode().then(() => true, () => false);
      setShown(isShown);
      if (!isShown) await pause(PREVIEW_RETRY_MS);
    };
    return repeat(show, () => PREVIEW_MS);
  }, []);
  return html`
    <figure>
      <div class="picture">
        <img ref=${image} alt="" style=${{ visibility: isShown ? "visible" : "hidden" }} />
        ${!isShown && html`<span class="sign">No picture</span>`}
      </div>
      <figcaption>${camera}</figcaption>
    </figure>`;
}

/** A take is headed by its colour only once it is safe. */
function Take({ take }) {
  const headings = { saved: [take.quality, take.quality], failed: ["red", "not saved"], empty: ["dim", "empty"] };
  const [tone, heading] = headings[take.state] ?? ["dim", "saving"];
  const outcome = take.episode_index === null ? take.state : `saved as episode ${take.episode_index}`;
  return html`
    <li class="text">
      <b class=${tone}>${heading.toUpperCase()}</b>${"  "}${take.dataset}: ${take.task}${"  "}
      <span class="dim">${count(take.frames ?? 0, "frame")}, ${outcome}</span>
      ${take.issues.map((issue) => html`<div class="red indented">${issue.code}: ${issue.detail}</div>`)}
      ${take.error && html`<div class="red indented">${take.error}</div>`}
    </li>`;
}

const progress = (accepted, target) => (target ? `${accepted} of ${target}` : `${accepted} accepted`);
