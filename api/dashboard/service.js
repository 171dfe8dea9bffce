// Requests to the service, and what their failures mean.
import { parsePlainly } from "./plain.js";

const READ_MS = 15_000;
// The service gives up on its watcher after 4 s.
const COMMAND_MS = 6000;
// The watcher may check a calibration for 30 s before it takes it up.
export const TAKING_UP_MS = 40_000;
const NOT_STORED = 507;

// Every tab shares these, so that Stop works in each of them.
export const credentials = {
  get token() { return localStorage.getItem("token") ?? ""; },
  get name() { return localStorage.getItem("operator") ?? ""; },
  keep({ token, name }) {
    localStorage.setItem("operator", name);
    localStorage.setItem("token", token);
  },
};

// It fires "unauthorized" when the service refuses the token that is kept.
export const service = new EventTarget();

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

// `text` is a body that is JSON already. `as` stands in for the credentials that are kept.
export async function request(method, path, { body, text, headers, timeout, as, keepalive } = {}) {
  const isRead = method === "GET";
  const { token, name } = as ?? credentials;
  const response = await fetch(`v1/${path}`, {
    method,
    keepalive,
    body: text ?? (body && JSON.stringify(body)),
    signal: AbortSignal.timeout(timeout ?? (isRead ? READ_MS : COMMAND_MS)),
    priority: isRead ? "low" : "high",
    headers: {
      authorization: `Bearer ${encodeHeader(token)}`,
      operator: encodeURIComponent(name),
      "content-type": "application/json",
      ...headers,
    },
  });
  if (response.ok) return response;
  if (response.status === 401) {
    if (!as) service.dispatchEvent(new CustomEvent("unauthorized", { detail: { isRead } }));
    throw new Refusal(401, "You are not signed in.");
  }
  const problem = await response.text().then(parsePlainly).catch(() => ({ detail: response.statusText }));
  throw new Refusal(response.status, problem.detail);
}

// A header takes bytes, and the service compares them with its token's UTF-8.
const encodeHeader = (text) => String.fromCharCode(...new TextEncoder().encode(text.replace(/\p{Cc}/gu, "")));

export const send = async (...how) => parsePlainly(await (await request(...how)).text());
export const read = (path, options) => send("GET", path, options);

// For a request that changes nothing.
export function explain(error) {
  if (error instanceof Refusal) return error.message;
  return error.name === "TimeoutError" ? "The service does not answer." : "The service cannot be reached.";
}

// Only a refusal shows that nothing has changed. Otherwise it may be just the answer that is lost.
export const isRefused = (error) => error instanceof Refusal && error.status < 500;

// For a request that changes something.
export function outcomeOf(error) {
  if (isRefused(error)) return `Not done. ${error.message}`;
  if (error.status === NOT_STORED) return error.message;
  return `Outcome unknown. ${explain(error)} It may have been done, so look before you try again.`;
}
