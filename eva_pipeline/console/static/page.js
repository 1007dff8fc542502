// Building the page and talking to its server. Text only ever goes in as text nodes.

export const $ = (id) => document.getElementById(id);

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

export const span = (className, text) => make("span", { className }, text);
export const entry = (...children) => make("div", { className: "entry" }, ...children);
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const when = (time) => new Date(time).toLocaleString();
export const path = (...parts) => `/api/${parts.map(encodeURIComponent).join("/")}`;

/** Leaves a list that has not changed alone, so that an open menu stays open. */
export function offer(select, values, label = (value) => value) {
  const chosen = select.value;
  const options = values.map((value) => new Option(label(value), value, false, value === chosen));
  if (options.map((option) => option.outerHTML).join("") !== select.innerHTML) select.replaceChildren(...options);
}

export async function ask(url, body) {
  const response = await fetch(url, body && { method: "POST", body: JSON.stringify(body) }).catch(() => {
    throw new Error("The console's server does not answer. Is eva-pipeline up still running?");
  });
  const answer = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

export function complain(error) {
  $("error").textContent = error?.message ?? "";
  $("error").hidden = !error;
}

/** Repeats until the signal aborts, and never overlaps itself. */
export async function keep(work, pauseMs, signal) {
  while (!signal.aborted) {
    await work().catch(complain);
    await new Promise((resume) => setTimeout(resume, pauseMs));
  }
}
