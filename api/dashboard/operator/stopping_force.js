// The stopping force as a sentence that holds still. It rises at once, and falls only after a while.
import { $, fill } from "../dom.js";
import { amount } from "../format.js";

const HOLD_S = 3;
const STEP_N = 5;

// The forces of the last seconds, each with the reason that the status gave for it.
let recent = [];
let shown = null;

// A ceiling that lies between two steps is not passed by rounding.
const roundedUp = (force, ceiling) => Math.min(STEP_N * Math.ceil(force / STEP_N), force <= ceiling ? Math.ceil(ceiling) : Infinity);

// The points hold any peak that came between two answers.
function follow({ status: { stopping_force_n: now, stopping_force: parts }, t, points }) {
  recent = recent.filter(({ at }) => t - HOLD_S < at && at <= t);
  if (now === null) return (shown = null);
  const peak = Math.max(now, ...points.filter((point) => point.t > t - HOLD_S).map((point) => point.stopping_force_n ?? 0));
  recent.push({ at: t, force: roundedUp(peak, parts.ceiling_n), reason: parts.reason });
  const highest = recent.reduce((best, one) => (one.force > best.force ? one : best));
  const isHeld = shown && shown.since <= t && t < shown.since + HOLD_S;
  if (!isHeld || highest.force > shown.force) shown = { ...highest, since: t };
}

function sentence({ stopping_force: parts }) {
  if (!shown) return parts?.sentence ?? "The force that stops the arm is not known.";
  return `Stops at about ${amount(shown.force, "N")}${shown.reason ? `, since ${shown.reason}` : ""}.`;
}

export const stoppingForce = {
  show(snapshot) {
    follow(snapshot);
    fill($("stopping-force"), sentence(snapshot.status));
    fill($("unseen-motion"), snapshot.status.stopping_force?.warning);
  },

  showLost() {
    shown = null;
    fill($("stopping-force"), sentence({}));
  },
};
