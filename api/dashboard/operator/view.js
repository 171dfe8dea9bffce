// The operator's view: what has happened, what to do next, the arm, and what is allowed now.
import { ArmDrawing } from "../arm.js";
import { $, element, facts, fill, item, paragraph, span } from "../dom.js";
import { amount, capital, percent } from "../format.js";
import { changeOfLoad, directionOf, forceOf, incidentOf, isTouch, placeOf, titleOf } from "../incident.js";
import { speedLimits } from "./actions.js";

const RECOVERY_ENDINGS = {
  time_up: "its time was up",
  too_fast: "the arm moved too fast",
  pressed: "the arm pressed harder than before",
  interrupted: "a fault or a stop command interrupted it",
  on_request: "someone ended it",
};

let robot;
let drawing;

function causeItem(cause, nextStep) {
  const standing = cause.lasts ? span("tag bad", "Still there") : cause.lasts === false && span("tag good", "Cleared");
  return item(
    element("div", { className: "row" }, element("strong", {}, titleOf(cause)), standing),
    paragraph("", cause.message),
    cause.lasts && cause.advice !== nextStep && paragraph("advice", cause.advice),
  );
}

function recoveryText(status) {
  if (status.permit) {
    return `Recovery: ${Math.ceil(status.recovery_left_s)} s left, at up to ${speedLimits(robot)}.`;
  }
  return status.recovery_ending && `The recovery has ended, because ${RECOVERY_ENDINGS[status.recovery_ending]}.`;
}

function showStop(status, incident) {
  fill($("stop-facts"), facts([
    ["What", status.is_adopted ? "Load adopted" : titleOf(incident)],
    ["Where", placeOf(incident, robot)],
    ["Load", changeOfLoad(incident)],
    ["How hard", isTouch(incident) && [forceOf(incident), span("quiet", directionOf(incident))]],
  ]));
  fill($("next-step"), status.advice);
  fill($("recovery"), recoveryText(status));
  fill($("causes"), [...status.causes].sort((a, b) => b.leads - a.leads).map((cause) => causeItem(cause, status.advice)));
}

function showRunning({ nearness, wrench, payload, held_kg, trouble }) {
  const known = wrench?.force_n.filter((force) => force !== null) ?? [];
  $("nearness-bar").value = nearness ?? 0;
  fill($("running-facts"), facts([
    ["Near a stop", percent(nearness) ?? "–"],
    ["Force on the tool", known.length ? amount(Math.hypot(...known), "N") : "–"],
    ["Load held", payload ? amount(payload.mass_kg + held_kg, "kg", 2) : "–"],
  ]));
  fill($("trouble"), trouble);
}

function showInForce({ state, profile, station, payload, off_the_path }) {
  const entry = (title, text) => item(element("strong", {}, title), paragraph("", text));
  const left = profile?.left_s == null ? "set by the program" : `${Math.ceil(profile.left_s)} s left`;
  const entries = [
    profile && entry(`Profile “${profile.name}”, ${left}`, profile.allows),
    station && entry(capital(station.title), station.allows),
    off_the_path && entry("Off the remembered path", "Calibration did not see the arm here, so no force of the work is expected."),
    !station && payload?.handover_s > 0 && entry("Handover of a load", "The previous load is accepted too."),
  ].filter(Boolean);
  const usual = state === "unknown" ? item("Not known.") : entry("No profile or station", "No force is expected here, so the usual thresholds apply.");
  fill($("in-force"), entries.length ? entries : usual);
}

export const operatorView = {
  setRobot(given) {
    robot = given;
    drawing = new ArmDrawing($("arm"), robot);
  },

  show({ status }) {
    if ($("operator-view").hidden) return;
    const incident = incidentOf(status);
    $("stop-card").hidden = !incident;
    $("running-card").hidden = Boolean(incident);
    if (incident) showStop(status, incident);
    else showRunning(status);
    showInForce(status);
    drawing.draw(status.q, incident);
  },
};
