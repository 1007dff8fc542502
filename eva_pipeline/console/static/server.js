// Talks to the console's server.

export const path = (...parts) => `/api/${parts.map(encodeURIComponent).join("/")}`;
export const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

/** The server has answered, and the answer is no. Any other error may pass by itself. */
export class Refusal extends Error {
  constructor({ error, conflicts }) {
    super(error);
    this.conflicts = conflicts;
  }
}

/** The server has not answered, or not for itself. */
export class Silence extends Error {}

/** A GET, or with a body a POST. */
export async function ask(url, { body, signal } = {}) {
  let response, text;
  try {
    response = await fetch(url, body ? { method: "POST", body: JSON.stringify(body), signal } : { signal });
    text = await response.text();
  } catch {
    throw new Silence("The console's server does not answer.");
  }
  if (response.ok) return JSON.parse(text);
  const error = `The server answered ${response.status}.`;
  if (response.status > 500) throw new Silence(error);
  throw new Refusal(response.headers.get("content-type") === "application/json" ? JSON.parse(text) : { error });
}

/** Repeats the work, which never overlaps itself, until the function that this returns is called. */
export function repeat(work, pauseMs) {
  let isStopped = false;
  (async () => {
    while (!isStopped) {
      await work().catch(reportError);
      await pause(pauseMs());
    }
  })();
  return () => (isStopped = true);
}
