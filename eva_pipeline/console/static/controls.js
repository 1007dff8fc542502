// Controls that several pages use.

import { html, useLayoutEffect, useRef } from "./html.js";

/** A menu of [value, label] pairs. It hands the keyboard back to the page once it has been used. */
export function Menu({ options, value, choose, ...properties }) {
  const onChange = ({ target }) => {
    choose(target.value);
    target.blur();
  };
  return html`
    <select value=${value} onChange=${onChange} ...${properties}>
      ${options.map(([own, label]) => html`<option key=${own} value=${own}>${label ?? own}</option>`)}
    </select>`;
}

/** A modal dialog, open for as long as it is drawn. */
export function Dialog({ title, onClose, children }) {
  const dialog = useRef();
  useLayoutEffect(() => dialog.current.showModal(), []);
  return html`
    <dialog ref=${dialog} aria-label=${title} onClose=${onClose}>
      <form method="dialog" class="stack"><h2>${title}</h2>${children}</form>
    </dialog>`;
}

/** Calls the handler for each key that is neither typed into a field or a dialog, nor the browser's own. */
export function useKeys(handler, page) {
  useLayoutEffect(() => {
    const onKey = (event) => {
      const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
      const isTyped = event.isComposing || event.target.closest?.("input:not([type=checkbox]), dialog");
      if (!isShortcut && !isTyped) handler(page, event);
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, [page]);
}

// A box that was ticked with the pointer hands the keyboard back, or Space would untick it.
addEventListener("click", ({ target, detail }) => detail > 0 && target.matches?.("[type=checkbox]") && target.blur());
