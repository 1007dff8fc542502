// QUALITY CHECK: the queue, verdicts and their undoing, the grid, and the keys.

import { showDetail } from "./episode.js";
import { $, ask, complain, count, keep, make, path, span } from "./page.js";
import * as player from "./player.js";

const ROWS_AT_ONCE = 200;
const TILES = 48;
const DECISIONS = { pass: "pass", fail: "fail" };
const FILTERS = {
  all: () => true,
  unreviewed: (episode) => !episode.verdict,
  suspect: (episode) => badness(episode) > 0,
  accepted: (episode) => episode.subset === "accepted",
  rejected: (episode) => episode.subset === "rejected",
};

let dataset, fps, episodes, queue, current, undoable, rowsShown, gridStart;
// Verdicts reach the server one after another, in the order of the keys.
let saving = Promise.resolve();

const address = (...parts) => path("datasets", dataset, ...parts);
const has = (episode, severity) => episode.findings.some((found) => found.severity === severity);
const badness = (episode) => (episode.quality === "red" || has(episode, "red") ? 2 : has(episode, "warn") ? 1 : 0);

export async function open(name, signal) {
  [dataset, episodes, queue, current, undoable] = [name, [], [], null, []];
  signal.onabort = () => player.load([], 1, 1);
  addEventListener("keydown", onKey, { signal });
  $("inspect").onclick = () => inspect(signal);
  await reload();
}

async function reload() {
  const asked = dataset;
  const answer = await ask(address("episodes"));
  if (asked !== dataset) return;
  ({ fps, episodes } = answer);
  arrange(current?.index);
}

/** Unreviewed first, and of those the worst. The order then stays put while one works through it. */
function arrange(index) {
  const words = $("search").value.trim().toLowerCase();
  const text = (episode) => [episode.task, episode.note, ...episode.findings.map((found) => found.code)].join(" ").toLowerCase();
  queue = episodes
    .filter((episode) => FILTERS[$("filter").value](episode) && (String(episode.index) === words || text(episode).includes(words)))
    .sort((a, b) => Boolean(a.verdict) - Boolean(b.verdict) || badness(b) - badness(a) || a.index - b.index);
  [rowsShown, gridStart] = [ROWS_AT_ONCE, 0];
  $("grid").hidden ? select(queue.find((episode) => episode.index === index) ?? queue[0]) : showGrid();
}

function drawQueue() {
  rowsShown = Math.max(rowsShown, queue.indexOf(current) + ROWS_AT_ONCE / 2);
  const row = (episode) => {
    const codes = [...new Set(episode.findings.filter((found) => found.severity !== "note").map((found) => found.code))];
    const detail = codes.join(", ") || (badness(episode) ? "flagged red" : `${(episode.length / fps).toFixed(1)} s`);
    return make(
      "div",
      { className: "row", ariaSelected: episode === current, onclick: () => select(episode) },
      make("b", {}, episode.index), span("", episode.task), span(episode.subset, episode.verdict ?? ""),
      make("small", { className: ["dim", "warn", "red"][badness(episode)] }, detail),
    );
  };
  $("queue").replaceChildren(...queue.slice(0, rowsShown).map(row));
  const tally = (filter) => episodes.filter(FILTERS[filter]).length;
  $("tally").textContent = `${tally("unreviewed")} to review · ${tally("accepted")} accepted · ${tally("rejected")} rejected`;
  const waiting = episodes.filter((episode) => !episode.inspected).length;
  Object.assign($("inspect"), { hidden: !waiting, textContent: `Inspect ${count(waiting, "episode")}` });
  if (current) $("landing").replaceChildren(span(current.subset, `Will be ${current.subset}`), span("dim", `: ${current.why}`));
}

async function select(episode) {
  current = episode;
  [$("episode").hidden, $("nothing").hidden, $("grid").hidden] = [!episode, Boolean(episode), true];
  drawQueue();
  player.load([], fps, 1);
  if (!episode) return;
  $("queue").querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
  $("title").textContent = `Episode ${episode.index} · ${episode.task}`;
  $("note").value = episode.note;
  showDetail({ findings: episode.findings, frames: episode.length, joints: [], not_checked: [], history: [] });
  const detail = await ask(address("episodes", episode.index));
  if (episode !== current || $("episode").hidden) return;
  if (!episode.inspected) Object.assign(episode, { findings: detail.findings, inspected: true });
  const source = (name) => ({ name: name.replace("observation.images.", ""), url: address("episodes", episode.index, "video", name) });
  player.load(detail.cameras.map(source), fps, detail.frames);
  showDetail({ ...detail, findings: episode.findings });
  drawQueue();
  const next = queue[queue.indexOf(episode) + 1];
  if (next && !next.inspected) ask(address("episodes", next.index)).catch(() => {}); // Ready by the time it is needed.
}

function move(step) {
  const next = queue[queue.indexOf(current) + step];
  if (next) select(next);
}

/** Resolves once the server has the changes. The page shows a verdict only then. */
function save(changes, { isUndo = false } = {}) {
  const [url, own, stack] = [address("verdicts"), new Map(episodes.map((each) => [each.index, each])), undoable];
  const attempt = saving.then(async () => {
    const before = changes.map(({ index, decision, note }) => ({
      index,
      decision: decision && (DECISIONS[own.get(index).verdict] ?? "clear"),
      note: note === undefined ? undefined : own.get(index).note,
    }));
    for (const standing of await ask(url, { changes })) Object.assign(own.get(standing.index), standing);
    if (!isUndo) stack.push(before);
    drawQueue();
  });
  saving = attempt.catch((error) => complain(new Error(`Not saved: ${error.message}`)));
  return saving;
}

function decide(decision) {
  if (!current || $("episode").hidden) return;
  save([{ index: current.index, decision }]);
  if (decision !== "clear") move(1);
}

async function undo() {
  await saving;
  const changes = undoable.pop();
  if (!changes) return;
  await save(changes, { isUndo: true });
  $("grid").hidden ? select(episodes.find((episode) => episode.index === changes[0].index)) : showGrid();
}

function showGrid() {
  player.load([], fps, 1);
  [$("episode").hidden, $("nothing").hidden, $("grid").hidden] = [true, true, false];
  const waiting = queue.filter((episode) => !episode.verdict);
  if (gridStart >= waiting.length) gridStart = 0;
  const page = waiting.slice(gridStart, gridStart + TILES);
  // A pass overrides a red flag, so a suspect episode is never in by default.
  const chosen = new Set(page.filter((episode) => !badness(episode)));
  const label = () => Object.assign($("pass-all"), { textContent: `Pass ${count(chosen.size, "episode")}`, disabled: !chosen.size });
  const tile = (episode) => {
    const image = make("img", { src: address("episodes", episode.index, "last.jpg"), loading: "lazy", alt: "no picture" });
    const caption = make("figcaption", { className: ["", "warn", "red"][badness(episode)] }, `${episode.index} · ${episode.task}`);
    const figure = make("figure", { role: "checkbox", ariaChecked: chosen.has(episode) }, image, caption);
    figure.onclick = () => {
      if (!chosen.delete(episode)) chosen.add(episode);
      figure.ariaChecked = chosen.has(episode);
      label();
    };
    return figure;
  };
  $("tiles").replaceChildren(...page.map(tile));
  $("skip-page").hidden = waiting.length <= TILES;
  $("pass-all").onclick = async () => {
    await save([...chosen].map(({ index }) => ({ index, decision: "pass" })));
    gridStart += page.length - chosen.size;
    showGrid();
  };
  label();
  drawQueue();
}

async function inspect(signal) {
  const [url, ended] = [address("inspection"), new AbortController()];
  await ask(url, {});
  const follow = async () => {
    const { progress } = await ask(url);
    if (progress) return void ($("inspect").textContent = `Inspecting: ${progress}`);
    ended.abort();
    await reload();
  };
  keep(follow, 500, AbortSignal.any([signal, ended.signal]));
}

const toggleGrid = () => ($("grid").hidden ? showGrid() : select(current ?? queue[0]));
const KEYS = [
  ["p", "Pass, and move on", () => decide("pass")],
  ["f", "Fail, and move on", () => decide("fail")],
  ["c", "Clear the verdict", () => decide("clear")],
  ["n", "Write a note; Enter saves it", () => $("note").focus()],
  ["u", "Undo", undo],
  ["ArrowDown", "Next episode", () => move(1)],
  ["ArrowUp", "Previous episode", () => move(-1)],
  [" ", "Play or pause", () => player.play()],
  ["ArrowRight", "Next frame", () => player.jump(player.frame() + 1)],
  ["ArrowLeft", "Previous frame", () => player.jump(player.frame() - 1)],
  ["]", "Faster", () => player.changeSpeed(1)],
  ["[", "Slower", () => player.changeSpeed(-1)],
  ["g", "Grid of last frames", toggleGrid],
  ["?", "This list", () => $("keys").showModal()],
];

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || $("keys").open) return;
  if (event.target.matches("input")) return void (["Enter", "Escape"].includes(event.key) && event.target.blur());
  const [key, , action] = KEYS.find(([own]) => own.toLowerCase() === event.key.toLowerCase()) ?? [];
  if (!action) return;
  event.preventDefault();
  // A key held down must not judge episodes that nobody saw.
  if (!event.repeat || key.startsWith("Arrow")) action();
}

const keyRow = ([key, meaning]) => make("tr", {}, make("td", {}, key.replace("Arrow", "").replace(" ", "Space")), make("td", {}, meaning));
$("keys").firstChild.append(...KEYS.map(keyRow));
for (const decision of ["pass", "fail", "clear"]) $(decision).onclick = () => decide(decision);
$("undo").onclick = undo;
$("show-grid").onclick = toggleGrid;
$("show-keys").onclick = () => $("keys").showModal();
$("skip-page").onclick = () => {
  gridStart += TILES;
  showGrid();
};
$("note").onchange = () => save([{ index: current.index, note: $("note").value }]);
$("filter").onchange = $("search").oninput = () => arrange();
$("queue").onscroll = ({ target }) => {
  if (rowsShown >= queue.length || target.scrollHeight - target.scrollTop > 2 * target.clientHeight) return;
  rowsShown += ROWS_AT_ONCE;
  drawQueue();
};
