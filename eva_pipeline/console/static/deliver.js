// DELIVER: starts Dagster runs, and offers an upload only when the gate would allow it.

import { $, ask, complain, count, entry, keep, make, path, span, when } from "./page.js";

const address = () => path("datasets", $("dataset").value, "exports", $("format").value);

export function open(_, signal) {
  forget();
  keep(refresh, 1500, signal);
}

function forget() {
  $("upload").disabled = true;
  for (const id of ["export-state", "gate"]) $(id).replaceChildren(span("dim", "Checking…"));
}

async function refresh() {
  const asked = address();
  const now = await ask(asked);
  if (asked !== address()) return;
  const link = (href, text) => make("a", { href, target: "_blank" }, text);
  const sizes = Object.entries(now.subsets).map(([subset, own]) =>
    entry(span(subset, subset), `  ${count(own.episodes, "episode")}, ${count(own.frames, "frame")}`),
  );
  $("export-state").replaceChildren(
    entry(span(now.state, now.state), `  ${now.reasons.join("; ")}  `, now.has_report && link(`${asked}/report`, "QA report")),
    ...sizes,
  );
  const isBusy = (verb) => now.runs.some((run) => ["queued", "running"].includes(run.state) && run.what.includes(`${verb} ${$("format").value}`));
  $("export").disabled = isBusy("export");
  $("upload").disabled = Boolean(now.refusal) || isBusy("export") || isBusy("upload");
  $("gate").replaceChildren(entry(now.refusal ? span("warn", now.refusal) : span("good", "The gate lets this export through.")));
  $("deliveries").replaceChildren(
    ...now.deliveries.map((each) => entry(span("dim", when(each.at * 1000)), `  Delivered ${count(each.episodes, "episode")} to ${each.to}`)),
  );
  const describe = (run) =>
    entry(link(run.url, when(run.at * 1000)), `  ${run.what}  `, span(run.state, run.state), run.progress && span("dim", `  ${run.progress}`), run.error && span("red", `\n${run.error}`));
  $("runs").replaceChildren(...(now.runs.length ? now.runs.map(describe) : [span("dim", "None yet.")]));
}

$("format").onchange = () => {
  forget();
  refresh();
};
for (const action of ["export", "upload"]) {
  $(action).onclick = async () => {
    complain(null);
    $(action).disabled = true;
    await ask(address(), { action });
    await refresh();
  };
}
