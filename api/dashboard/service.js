// Requests, the token, and the live stream.
import { $ } from "./dom.js";

const SILENCE_MS = 1500;
const RETRY_MS = 700;

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export function setUpSignIn() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    sessionStorage.token = given;
    history.replaceState(null, "", location.pathname);
  }
  $("sign-in-open").onclick = signIn;
  $("sign-in").querySelector("form").onsubmit = () => {
    sessionStorage.token = $("token").value.trim();
    sessionStorage.operator = $("operator").value;
  };
}

function signIn() {
  if ($("sign-in").open) return;
  $("token").value = sessionStorage.token ?? "";
  $("operator").value = sessionStorage.operator ?? "";
  $("sign-in").showModal();
}

export async function request(method, path, { body, headers, signal } = {}) {
  const response = await fetch(`v1/${path}`, {
    method,
    signal,
    body: body && JSON.stringify(body),
    headers: {
      authorization: `Bearer ${sessionStorage.token ?? ""}`,
      operator: encodeURIComponent(sessionStorage.operator ?? ""),
      "content-type": "application/json",
      ...headers,
    },
  });
  if (response.ok) return response;
  if (response.status === 401) {
    signIn();
    throw new Refusal(401, "Sign in with the right token, then try again.");
  }
  const problem = await response.json().catch(() => ({ detail: response.statusText }));
  throw new Refusal(response.status, problem.detail);
}

export const read = async (path) => (await request("GET", path)).json();

export const explain = (error) =>
  error instanceof Refusal ? error.message : "The service cannot be reached.";

// A pulled cable closes no connection, so silence counts as lost contact too.
export async function follow({ onConnect, onSnapshot, onLost }) {
  for (;;) {
    const aborter = new AbortController();
    let timer = setTimeout(() => aborter.abort(), 3 * SILENCE_MS);
    try {
      const headers = { accept: "text/event-stream" };
      const response = await request("GET", "live", { headers, signal: aborter.signal });
      await onConnect(aborter.signal);
      for await (const snapshot of messages(response)) {
        clearTimeout(timer);
        timer = setTimeout(() => aborter.abort(), SILENCE_MS);
        onSnapshot(snapshot);
      }
      onLost("The service has ended.");
    } catch (error) {
      onLost(explain(error));
    }
    clearTimeout(timer);
    aborter.abort();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

async function* messages(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; !(piece = await reader.read()).done; ) {
    const parts = (rest + piece.value).split("\n\n");
    rest = parts.pop();
    for (const part of parts) yield JSON.parse(part.slice("data: ".length));
  }
}
