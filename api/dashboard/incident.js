// What an event or a stop's cause comes to: what happened, where, and how hard.
import { amount, capital, words } from "./format.js";

const TITLES = {
  contact: "Touch",
  force_limit: "Too much force on the tool",
  payload: "The load has changed",
  peak_torque: "Peak torque limit",
  continuous_torque: "RMS torque limit",
  non_finite: "Unusable readings",
  gap: "No samples",
  source: "Fault on the link",
  backlog: "Late samples",
  drive: "Drive fault",
  no_halt: "The arm has not halted",
  stop_output: "A stop output has failed",
  no_output: "No stop output works",
  restart: "Restarted while stopped",
  manual_stop: "Stopped by an operator",
  signal: "Unusable signal from the program",
  empty_pick: "The pick came up empty",
  part_lost: "The part is lost",
  extra_part: "An extra part",
};
const TOUCHES = ["contact", "collision", "force_limit"];
const PARTS = ["empty_pick", "part_lost", "extra_part"];
// A share of the force that is worth naming an axis for.
const NOTABLE = 0.4;

export const titleOf = ({ cause }) => TITLES[cause] ?? capital(words(cause));
export const isTouch = ({ cause }) => TOUCHES.includes(cause);
const isAboutPart = ({ cause }) => PARTS.includes(cause);
const isLoad = (incident) => incident.cause === "payload" || isAboutPart(incident);

// The cause that a stop is known by: the gravest. A load takes the place of the collision before it
// only once it is adopted, since a person under the tool feels the same.
export function incidentOf({ causes, is_adopted }) {
  const [gravest, load] = [causes.find(({ leads }) => leads), causes.find(({ cause }) => cause === "payload")];
  if (is_adopted && load) return load;
  return (gravest === load && causes.findLast(isTouch)) || gravest;
}

export const changeOfLoad = ({ change_kg }) =>
  change_kg == null ? null : `${amount(Math.abs(change_kg), "kg", 2)} ${change_kg < 0 ? "lighter" : "heavier"}`;

// The index of the touched link, or -1.
export function touchedLink(incident, robot) {
  if (isLoad(incident)) return robot.joints.length - 1;
  if (!isTouch(incident)) return -1;
  const found = robot.joints.findIndex((joint) => joint.link === incident.link);
  const isOnTool = incident.on_tool || (found < 0 && incident.cause === "force_limit");
  return isOnTool ? robot.joints.length - 1 : found;
}

export function placeOf(incident, robot) {
  const link = touchedLink(incident, robot);
  if (link < 0) return incident.joint;
  if (incident.on_tool || isLoad(incident)) return "the tool";
  const name = robot.joints[link].link;
  return link === robot.joints.length - 1 ? name : `${name} or beyond`;
}

export function forceOf(incident) {
  if (!isTouch(incident)) return null;
  return incident.peak_force_n ? `about ${amount(incident.peak_force_n, "N")}` : "not known";
}

export function directionOf({ direction }) {
  const axes = (direction ?? []).map((share, k) => ({ share, name: "xyz"[k] }));
  const notable = axes.filter(({ share }) => Math.abs(share) >= NOTABLE);
  const names = notable.map(({ share, name }) => `${share < 0 ? "−" : "+"}${name}`);
  return names.length ? `towards ${names.join(" and ")}` : null;
}
