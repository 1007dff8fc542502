// The open episode's videos, one of which may be enlarged.

import { classes, html, useLayoutEffect, useRef, useState } from "../html.js";
import { ask, pause, Refusal, Silence } from "../server.js";
import { update } from "../store.js";
import { mediaUrl } from "./following.js";
import * as player from "./player.js";

const RETRY_MS = 1000;

export function enlarge(review, camera) {
  if (camera) update(review, { enlarged: review.enlarged === camera ? null : camera });
}

export function Cameras({ review, episode, recording }) {
  const holder = useRef();
  useLayoutEffect(() => player.attach([...holder.current.querySelectorAll("video")], recording), []);
  const camera = (name) => html`
    <${Camera} key=${name} name=${recording.renamed[name] ?? name}
      isEnlarged=${name === review.enlarged} onClick=${() => enlarge(review, name)}
      url=${mediaUrl(review, { ...episode, index: recording.index }, "video", name)}
      needsCopying=${recording.needs_copying.includes(name)} />`;
  const hasEnlarged = recording.cameras.includes(review.enlarged);
  return html`
    <div id="cameras" ref=${holder} class=${classes("cameras", hasEnlarged && "has-enlarged")}>
      ${recording.cameras.map(camera)}
    </div>`;
}

function Camera({ name, url, needsCopying, isEnlarged, onClick }) {
  const [sign, setSign] = useState({ text: needsCopying ? "Making a playable copy…" : "Loading…" });
  const resume = ({ target }) => {
    setSign(null);
    player.catchUp(target);
  };
  const explain = async ({ target }) => {
    if (!target.isConnected) return;
    const error = await ask(url).catch((caught) => caught);
    if (error instanceof Silence) {
      setSign({ text: "Waiting for the server…" });
      await pause(RETRY_MS);
      return target.isConnected && target.load();
    }
    const why = error instanceof Refusal ? error.message : "This browser cannot load or decode it.";
    setSign({ tone: "red", text: `It does not play. ${why}` });
  };
  return html`
    <figure class=${classes(isEnlarged && "enlarged")}>
      <button class="picture" aria-pressed=${isEnlarged} aria-label="Enlarge ${name}" onClick=${onClick}>
        <video src=${url} muted playsinline preload="auto" onLoadedData=${resume} onError=${explain} />
        ${sign && html`<span class=${classes("sign", sign.tone)} role="status">${sign.text}</span>`}
      </button>
      <figcaption class="clipped">${name.replace("observation.images.", "")}</figcaption>
    </figure>`;
}
