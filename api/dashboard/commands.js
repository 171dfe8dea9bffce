// Sends a command, and says what came of it if that is not plain success.
import { $, fill } from "./dom.js";
import { TAKING_UP_MS, isRefused, outcomeOf, request } from "./service.js";

// A refusal soon goes out of date. An unknown outcome stays until it is dismissed.
const REFUSAL_MS = 12_000;
const READING_MS = 3000;
const NOTICEABLE_MS = 1000;

let situation = null;
// The refusal that is shown: when it came, and how things stood.
let refusal = null;

export function tell(text) {
  refusal = null;
  fill($("answer-text"), text);
  $("answer").hidden = !text;
}

// Resolves with the error, or with null once it is done.
export async function command(name, method, path, options) {
  tell("");
  try {
    await request(method, path, options);
    return null;
  } catch (error) {
    tell(`${name}: ${outcomeOf(error)}`);
    if (isRefused(error)) refusal = { at: Date.now(), situation };
    return error;
  }
}

export const CHECKING = "The calibration is being checked…";

// A command that changes the calibration, which can take a while.
export async function takeUp(name, method, path) {
  const outcome = command(name, method, path, { timeout: TAKING_UP_MS });
  const waiting = setTimeout(() => $("answer").hidden && tell(CHECKING), NOTICEABLE_MS);
  await outcome;
  clearTimeout(waiting);
  if ($("answer-text").textContent === CHECKING) tell("");
}

export const answer = {
  setUp() {
    $("answer-close").onclick = () => tell("");
  },

  show({ status: { state, permit, causes, calibration_checksum } }) {
    situation = [state, permit, calibration_checksum, causes.filter(({ lasts }) => lasts).map(({ cause }) => cause)].join();
    if (refusal && Date.now() - refusal.at > (refusal.situation === situation ? REFUSAL_MS : READING_MS)) tell("");
  },
};
