// Follows a dataset's export in one format, and starts its runs.

import { ask, path, Refusal, repeat } from "../server.js";
import { update } from "../store.js";

const POLL_MS = 1500;

export const address = ({ dataset, format }) => path("datasets", dataset, "exports", format);
export const isActive = (run) => ["queued", "running"].includes(run.state);

export const newDeliver = (dataset, format) => ({
  dataset,
  format,
  standing: null,
  error: null,
  take: null, // One of this dataset that is being recorded or saved.
  launch: null, // From the click until its run is listed.
  refusal: null,
});

/** Returns the function that stops it. */
export function follow(deliver) {
  const stops = [refresh, askRecorder].map((work) => repeat(() => work(deliver), () => POLL_MS));
  return () => stops.forEach((stop) => stop());
}

async function askRecorder(deliver) {
  const status = await ask(path("recorder")).catch(() => null);
  const isSaving = ({ dataset, state }) => dataset === deliver.dataset && !["saved", "failed", "empty"].includes(state);
  const isRecording = status?.recording && status.selection.dataset === deliver.dataset;
  update(deliver, { take: isRecording ? "recorded" : status?.takes.some(isSaving) && "saved" });
}

export async function launch(deliver, body) {
  if (deliver.launch) return;
  update(deliver, { launch: { action: body.action }, refusal: null });
  try {
    const { run } = await ask(address(deliver), { body });
    update(deliver.launch, { run });
  } catch (error) {
    update(deliver, { launch: null, refusal: { why: error.message, condition: conditionOf(deliver.standing) } });
  }
}

async function refresh(deliver) {
  try {
    const standing = await ask(address(deliver));
    const isListed = standing.runs.some((run) => run.id === deliver.launch?.run);
    const refusal = deliver.refusal?.condition === conditionOf(standing) ? deliver.refusal : null;
    update(deliver, { standing, refusal, error: null, launch: isListed ? null : deliver.launch });
  } catch (error) {
    // What was true before must not be offered now. The page's own banner tells of a server that is gone.
    update(deliver, { standing: null, error: error instanceof Refusal ? error.message : null });
  }
}

/** What a refusal may have been about. Once this changes, the refusal is no longer shown. */
function conditionOf(standing) {
  return JSON.stringify(standing && [standing.state, standing.refusal, standing.runs[0]?.id, standing.runs[0]?.state]);
}
