// The dataset at a glance. Every figure is also a filter for the queue.

import { html, useMemo } from "../html.js";
import { count, duration, number, percent } from "../wording.js";
import { codesOf, episodesOf } from "./episodes.js";
import { arrange, FILTERS } from "./order.js";
import { Rig } from "./rig.js";

const TOTALS = ["all", "accepted", "rejected", "unreviewed", "overlooked"];
const MOST_BINS = 12;
const BIN_WIDTHS_SEC = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600];
const MOST_ROWS = 200;

const secondsOf = (episodes) => episodes.reduce((sum, episode) => sum + episode.seconds, 0);
const largestFirst = (groups) => [...groups].sort(([, a], [, b]) => b.length - a.length);

export function Overview({ review }) {
  const all = episodesOf(review);
  const { totals, tasks, operators, days, lengths, findings, uninspected } = useMemo(() => figuresOf([...all.values()]), [all]);
  const total = ([filter, own]) => html`
    <button key=${filter} class="total" aria-pressed=${review.filter === filter}
      onClick=${() => arrange(review, { filter })}>
      <span class="dim">${FILTERS[filter][0]}</span><b>${duration(secondsOf(own))}</b>${count(own.length, "episode")}
    </button>`;
  const yieldOf = ([name, own]) => {
    const accepted = own.filter(FILTERS.accepted[1]);
    const share = accepted.length / own.length;
    const kept = `${accepted.length} of ${own.length} · ${duration(secondsOf(accepted))}`;
    const figure = `${Math.floor(100 * share)}% · ${kept}`;
    return { value: name, label: name || "None", share, figure, tone: "good" };
  };
  const counted = (groups, tone, label = (value) => value) => {
    const most = Math.max(1, ...groups.map(([, own]) => own.length));
    return groups.map(([value, { length }]) => {
      return { value, label: label(value), share: length / most, figure: number(length), tone };
    });
  };
  return html`
    <section id="overview" class="stack">
      <div class="totals">${totals.map(total)}</div>
      <${Chart} review=${review} facet="task" title="Yield by task" bars=${tasks.map(yieldOf)} />
      <div class="charts">
        ${operators.some(([name]) => name) && html`
          <${Chart} review=${review} facet="operator" title="Yield by operator" bars=${operators.map(yieldOf)} />`}
        ${days.some(([name]) => name) && html`
          <${Chart} review=${review} facet="day" title="Yield by day" bars=${days.map(yieldOf)} />`}
        <${Chart} review=${review} facet="length" title="Lengths"
          bars=${counted(lengths, "state", (bin) => `${bin.join(" to ")} s`)} />
        <${Chart} review=${review} facet="finding" title="Commonest findings" bars=${counted(findings, "warn")}
          footnote=${uninspected > 0 && `${count(uninspected, "episode")} not inspected.`} />
      </div>
      <${Rig} review=${review} inspected=${all.size - uninspected} />
    </section>`;
}

function Chart({ review, facet, title, bars, footnote }) {
  const { [facet]: chosen, ...others } = review.facets;
  const bar = ({ value, label, share, figure, tone }) => {
    const isChosen = JSON.stringify(value) === JSON.stringify(chosen);
    const toggle = () => arrange(review, { facets: isChosen ? others : { ...others, [facet]: value } });
    return html`
      <button key=${label} aria-pressed=${isChosen} onClick=${toggle}>
        <span class="clipped" title=${label}>${label}</span>
        <span class="meter"><span class=${tone} style=${{ width: percent(share) }} /></span>
        <span class="dim">${figure}</span>
      </button>`;
  };
  return html`
    <div class="panel">
      <h3>${title}</h3>
      <div class="chart">${bars.length ? bars.slice(0, MOST_ROWS).map(bar) : "None."}</div>
      ${bars.length > MOST_ROWS && html`<p class="dim">And ${number(bars.length - MOST_ROWS)} more.</p>`}
      ${footnote && html`<p class="dim">${footnote}</p>`}
    </div>`;
}

function figuresOf(episodes) {
  const codes = episodes.flatMap((episode) => codesOf(episode, "red", "warn"));
  return {
    totals: TOTALS.map((filter) => [filter, episodes.filter(FILTERS[filter][1])]),
    tasks: largestFirst(Map.groupBy(episodes, (episode) => episode.task)),
    operators: largestFirst(Map.groupBy(episodes, (episode) => episode.operator)),
    days: [...Map.groupBy(episodes, (episode) => episode.day)].sort(([a], [b]) => b.localeCompare(a)),
    lengths: episodes.length ? binned(episodes) : [],
    findings: largestFirst(Map.groupBy(codes, (code) => code)),
    uninspected: episodes.filter((episode) => !episode.inspected).length,
  };
}

/** Each range of lengths, with its episodes. */
function binned(episodes) {
  const lengths = episodes.map((episode) => episode.seconds).sort((a, b) => a - b);
  const [shortest, longest] = [lengths[0], lengths.at(-1)];
  const width = BIN_WIDTHS_SEC.find((own) => own * MOST_BINS > longest - shortest) ?? Math.ceil(longest / MOST_BINS);
  const edge = (bin) => Number((bin * width).toFixed(1));
  const bins = [];
  for (let bin = Math.floor(shortest / width); edge(bin) <= longest; bin += 1) {
    const [least, beyond] = [edge(bin), edge(bin + 1)];
    bins.push([[least, beyond], lengths.filter((seconds) => least <= seconds && seconds < beyond)]);
  }
  return bins;
}
