// Asks once in each tab who is reviewing. A team behind one tunnel shares the server's login name, so that cannot tell.

import { Dialog } from "../controls.js";
import { html, useRef } from "../html.js";
import { state, update } from "../store.js";

export function ReviewerQuestion() {
  const name = useRef(state.reviewer ?? localStorage.reviewer ?? state.offer.login ?? "");
  const onClose = () => {
    localStorage.reviewer = sessionStorage.reviewer = name.current.trim();
    update(state, { reviewer: sessionStorage.reviewer, dialog: null });
  };
  return html`
    <${Dialog} title="Who is reviewing?" onClose=${onClose}>
      <p class="dim">The name goes into the history of each episode that you change.</p>
      <input aria-label="Your name" maxlength="100" value=${name.current}
        onFocus=${({ target }) => target.select()} onInput=${({ target }) => (name.current = target.value)} />
      <button class="primary">Start reviewing</button>
    <//>`;
}
