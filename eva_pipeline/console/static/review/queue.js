// The queue: its filters, its tally, and the rows that are in view.

import { Menu } from "../controls.js";
import { classes, html, useLayoutEffect, useMemo, useRef, useState } from "../html.js";
import { update } from "../store.js";
import { count, duration, number } from "../wording.js";
import { episodesOf, severityOf, troubleOf } from "./episodes.js";
import { consult, inspect } from "./following.js";
import { arrange, FILTERS, isQuery, show, toggleSelected } from "./order.js";

const ROW_PX = 46;
const ROWS_DRAWN = 64;
const ROWS_ABOVE = 10;

export function Queue({ review }) {
  const episodes = episodesOf(review);
  const tally = useMemo(() => tallyOf([...episodes.values()]), [episodes]);
  const filters = Object.entries(FILTERS).map(([name, [label]]) => [name, label]);
  const isAllSelected = review.order.length > 0 && review.order.every((key) => review.selection.has(key));
  return html`
    <aside>
      <div class="bar tight">
        <${Menu} id="filter" aria-label="Filter" options=${filters} value=${review.filter}
          choose=${(filter) => arrange(review, { filter })} />
        <input id="search" class="wide" type="search" placeholder="Search" aria-label="Search" value=${review.search}
          title="A number, task, code or note. Or a query, such as score < 80, and Enter"
          onInput=${({ target }) => arrange(review, { search: target.value })}
          onKeyDown=${(event) => event.key === "Enter" && !event.isComposing && submitSearch(review, event.target)} />
      </div>
      ${Object.entries(review.facets).map(([name]) => html`<${Facet} key=${name} review=${review} name=${name} />`)}
      <div id="tally" class="dim">
        ${number(tally.unreviewed)} to review · ${number(tally.accepted)} accepted · ${number(tally.rejected)} rejected
      </div>
      <${Inspection} review=${review} waiting=${tally.uninspected} />
      <label class="heading">
        <input type="checkbox" aria-label="Select all that are listed" checked=${isAllSelected}
          onClick=${() => update(review, { selection: new Set(isAllSelected ? [] : review.order) })} />
        <span class="wide">${count(review.order.length, "episode")}</span> Score
      </label>
      <${Rows} review=${review} episodes=${episodes} />
    </aside>`;
}

async function submitSearch(review, field) {
  const where = review.search;
  field.blur();
  const keys = isQuery(where) && (await consult(review, ["query"], { where }));
  if (!keys) return;
  arrange(review, { search: "", notice: null, facets: { ...review.facets, query: { label: where, keys: new Set(keys) } } });
}

function tallyOf(episodes) {
  const counted = (filter) => episodes.filter(FILTERS[filter][1]).length;
  return {
    unreviewed: counted("unreviewed"),
    accepted: counted("accepted"),
    rejected: counted("rejected"),
    uninspected: episodes.filter((episode) => !episode.inspected).length,
  };
}

function Facet({ review, name }) {
  const { [name]: value, ...facets } = review.facets;
  return html`
    <button class="facet clipped" title="Remove this filter" onClick=${() => arrange(review, { facets })}>
      ✕ ${name}: ${name === "length" ? `${value.join(" to ")} s` : value.label ?? value}
    </button>`;
}

function Inspection({ review, waiting }) {
  const { progress, error } = review.inspection;
  return html`
    ${(progress || waiting > 0) && html`
      <button id="inspect" class="primary" disabled=${Boolean(progress)} onClick=${() => inspect(review)}
        title="Scores them, and puts the worst first">
        ${progress ? `Inspecting: ${progress}` : `Inspect ${count(waiting, "episode")}`}
      </button>`}
    ${error && html`<div class="red text" role="alert">Inspection failed: ${error}</div>`}`;
}

function Rows({ review, episodes }) {
  const list = useRef();
  const [topRow, setTopRow] = useState(0);
  const first = Math.max(0, Math.min(topRow - ROWS_ABOVE, review.order.length - ROWS_DRAWN));
  useLayoutEffect(() => {
    const top = review.resumesAtTop ? 0 : review.order.indexOf(review.opened?.key) * ROW_PX;
    const { scrollTop, clientHeight } = list.current;
    list.current.scrollTop = Math.min(top, Math.max(scrollTop, top + 2 * ROW_PX - clientHeight));
  }, [review.opened, review.arranged, review.resumesAtTop]);
  const row = (key) => html`<${Row} key=${key} review=${review} episode=${episodes.get(key)} />`;
  return html`
    <div id="queue" ref=${list} onScroll=${({ target }) => setTopRow(Math.floor(target.scrollTop / ROW_PX))}>
      <ol style=${{ height: `${review.order.length * ROW_PX}px`, paddingTop: `${first * ROW_PX}px` }}>
        ${review.order.slice(first, first + ROWS_DRAWN).map(row)}
      </ol>
    </div>`;
}

function Row({ review, episode }) {
  const { key, index, decided } = episode;
  const tone = episode.subset === "blocked" ? "red" : severityOf(episode) ?? "dim";
  const edits = [decided.trim && "trimmed", episode.split !== "train" && episode.split, episode.note && "note"];
  return html`
    <li aria-current=${key === review.opened?.key} style=${{ height: `${ROW_PX}px` }}>
      <input type="checkbox" aria-label="Select episode ${index}" checked=${review.selection.has(key)}
        onClick=${(event) => toggleSelected(review, key, { isRange: event.shiftKey })} />
      <button onClick=${() => show(review, key)}>
        <b>${index}</b>
        <span class="clipped">${episode.task}</span>
        <span class="score ${tone}">${episode.score ?? "–"}</span>
        <small class="clipped ${tone}">
          ${[troubleOf(episode) || duration(episode.seconds), ...edits].filter(Boolean).join(" · ")}
        </small>
        <small class=${classes("verdict", episode.subset, episode.isSaving && "saving")}>${episode.verdict}</small>
      </button>
    </li>`;
}
