// Keeps the page's copy of a dataset up to date with what others, the recorder and inspection do.

import { ask, path, pause, Refusal, repeat } from "../server.js";
import { update } from "../store.js";
import { mergeRows } from "./episodes.js";
import { arrange, extend, reorder } from "./order.js";

const QUIET_MS = 1000;
const BUSY_MS = 250;

export const address = (review, ...parts) => path("datasets", review.dataset, ...parts);

/** In a mix, an index may come to mean another episode. The key keeps the browser's cache from mixing them up. */
export const mediaUrl = (review, { index, key }, ...parts) => `${address(review, "episodes", index, ...parts)}?of=${key}`;

export const newReview = (dataset) => ({
  dataset,
  rows: new Map(),
  seen: new Map(), // Of the rows that have changed since they were opened, what they had decided then.
  revision: 0, // Nothing has been listed yet.
  hasCameras: false,
  inspection: {},
  error: null,

  view: "episode",
  filter: "all",
  search: "",
  facets: {},
  order: [],
  arranged: 0, // How often the reviewer has changed the filters.
  resumesAtTop: false,
  selection: new Set(),
  lastSelected: null,
  opened: null,
  enlarged: null,
  grid: null,
  compared: null, // The key of the take that plays beside the open one.
  texts: Object.create(null), // Of subtasks, by task.
  drafts: {},
  notice: null,
});

/** Returns the function that stops it. */
export const follow = (review) => repeat(() => refresh(review), () => (review.inspection.busy ? BUSY_MS : QUIET_MS));

/** Has some episodes inspected, or all. */
export async function inspect(review, indices) {
  try {
    await ask(address(review, "inspection"), { body: { episodes: indices } });
    await refresh(review);
  } catch (error) {
    if (error instanceof Refusal) update(review, { error: error.message });
  }
}

/** Fetches a part of the open episode, patiently. Returns the function that stops it. */
export function load(review, index, part) {
  const { opened } = review;
  const leaving = new AbortController();
  const { signal } = leaving;
  const attempt = async () => {
    try {
      update(opened, { [part]: await ask(address(review, "episodes", index, part), { signal }) });
    } catch (error) {
      if (error instanceof Refusal) return update(opened, { [part]: { error: error.message } });
      await pause(QUIET_MS);
      if (!signal.aborted) await attempt();
    }
  };
  attempt();
  return () => leaving.abort();
}

async function refresh(review) {
  let news;
  try {
    news = await ask(address(review, "episodes", "since", review.revision));
  } catch (error) {
    return update(review, { error: error instanceof Refusal ? error.message : null });
  }
  if (news.revision < review.revision) return;
  const { rows, revision, inspection } = review;
  mergeRows(review, news.episodes, { isWhole: news.whole });
  update(review, { revision: news.revision, hasCameras: news.has_cameras, inspection: news.inspection, error: null });
  if (!revision) return arrange(review);
  if (news.whole || review.rows.size !== rows.size) extend(review, rows);
  if (news.inspection.sweeps > inspection.sweeps) reorder(review);
}

/** Asks something of the dataset. If that fails, the notice says why, and the answer is undefined. */
export const consult = (review, parts, body) =>
  ask(address(review, ...parts), { body }).catch((error) => update(review, { notice: error.message }));
