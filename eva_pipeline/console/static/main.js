// Shows the view that the address names, for the chosen dataset.

import * as collect from "./collect.js";
import * as deliver from "./deliver.js";
import { $, ask, complain, offer, path } from "./page.js";
import * as review from "./review.js";

const views = { collect, review, deliver };
let leaving = new AbortController();

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const name = Object.hasOwn(views, location.hash.slice(1)) ? location.hash.slice(1) : "review";
  for (const other in views) $(other).hidden = other !== name;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}`;
  $("dataset-choice").hidden = name === "collect";
  complain(null);
  const { datasets, formats } = await ask(path("datasets"));
  if (signal.aborted) return;
  offer($("dataset"), datasets);
  offer($("format"), formats);
  if (datasets.includes(localStorage.dataset)) $("dataset").value = localStorage.dataset;
  if (name !== "collect" && !datasets.length) throw new Error("There is no dataset yet. Record one under COLLECT.");
  await views[name].open($("dataset").value, signal);
}

addEventListener("unhandledrejection", (event) => complain(event.reason));
addEventListener("hashchange", show);
$("error").onclick = () => complain(null);
$("dataset").onchange = () => {
  localStorage.dataset = $("dataset").value;
  $("dataset").blur();
  show();
};
show();
