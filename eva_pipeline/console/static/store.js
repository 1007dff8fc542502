// What the pages share; each has a part of its own besides.
// The document is drawn from these, and nothing is read back from it.

export const state = {
  page: "review",
  offer: null, // The server's datasets, formats and pages.
  dataset: null,
  recorded: null, // The dataset of the last take, until another page opens on it.
  unreachable: null,
  reviewer: sessionStorage.reviewer ?? null, // Each tab has its own.
  isLabelling: false,
  format: localStorage.format,
  destination: localStorage.destination,
  dialog: null,

  outbox: [], // Decisions that the server has not confirmed yet, the oldest first.
  refused: [], // Those that it turned down, until someone says what is to become of them.
  undoable: [],
  hasDecided: false,
  saveTrouble: null,

  playback: { isPlaying: false, speed: 1, isKeptOnly: true },

  review: null, // Another dataset gets a new one, so a late answer cannot land under its name.
};

let draw = () => {};
let isDue = false;

/** Changes the state, or a part of it. Changes that are made together are drawn once. */
export function update(part, changes) {
  Object.assign(part, changes);
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    draw();
  });
}

export function drawWith(drawing) {
  draw = drawing;
  draw();
}
