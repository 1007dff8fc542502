// Starts the page, and draws the part of it that the address names.

import { CollectPage } from "./collect/page.js";
import { Menu } from "./controls.js";
import { DeliverPage } from "./deliver/page.js";
import { html, render } from "./html.js";
import { adoptLeftovers } from "./review/outbox.js";
import { ReviewPage } from "./review/page.js";
import { SaveStatus, Unsaved } from "./review/saving.js";
import { ask, path, repeat } from "./server.js";
import { drawWith, state, update } from "./store.js";

const PAGES = {
  collect: { title: "COLLECT", Page: CollectPage },
  review: { title: "QUALITY CHECK", Page: ReviewPage },
  deliver: { title: "DELIVER", Page: DeliverPage },
};

function Console() {
  const { offer, dataset } = state;
  const page = offer?.pages.includes(state.page) ? state.page : "review";
  const { Page } = PAGES[page];
  const link = (name) => html`<a key=${name} href="#${name}" aria-current=${name === page}>${PAGES[name].title}</a>`;
  const names = [...new Set([...(offer?.datasets ?? []), dataset])];
  return html`
    <header>
      <b>EVA Pipeline</b>
      <nav>${offer?.pages.map(link)}</nav>
      <${SaveStatus} />
      ${page !== "collect" && dataset && html`
        <label>
          Dataset <${Menu} id="dataset" options=${names.map((name) => [name])} value=${dataset} choose=${choose} />
        </label>`}
    </header>
    ${state.unreachable && html`<div class="banner" role="alert">${state.unreachable} Is it still running?</div>`}
    <${Unsaved} />
    ${offer && (page === "collect" || dataset
      ? html`<${Page} key=${page === "collect" ? page : dataset} dataset=${dataset} />`
      : html`<${NoDataset} />`)}`;
}

const NoDataset = () => html`
  <main><p class="panel">There is no dataset yet. Record one under <a href="#collect">COLLECT</a>.</p></main>`;

function choose(dataset) {
  localStorage.dataset = dataset;
  update(state, { dataset, recorded: null });
}

async function refreshOffer() {
  try {
    const offer = await ask(path("datasets"));
    const known = [localStorage.dataset, offer.datasets[0]].find((name) => offer.datasets.includes(name));
    update(state, { offer, dataset: state.dataset ?? known ?? null, unreachable: null });
  } catch (error) {
    update(state, { unreachable: error.message });
  }
}

addEventListener("hashchange", () => {
  if (state.recorded) choose(state.recorded);
  update(state, { page: location.hash.slice(1) });
  refreshOffer();
});
state.page = location.hash.slice(1);
document.body.replaceChildren();
drawWith(() => render(html`<${Console} />`, document.body));
repeat(refreshOffer, () => (state.unreachable ? 1000 : 3000));
adoptLeftovers();
