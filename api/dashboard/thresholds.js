// The threshold editor, its preview, and the profiles.
import { command } from "./banner.js";
import { $, element, setText, span, when } from "./dom.js";
import { kindTag } from "./events.js";
import { explain, request } from "./service.js";

const KEYS = ["scale", "peak_nm", "continuous_nm"];
const MIN_SCALE = 0.5;

let rows = [];
let tag = null;

const valueOf = (input) => (input.value === "" ? null : input.valueAsNumber);
const isChanged = (input) => input.value !== input.defaultValue;
const isEdited = () => isChanged($("force-limit")) || rows.some((row) => row.inputs.some(isChanged));

function proposed() {
  const settings = (row) => Object.fromEntries(KEYS.map((key, k) => [key, valueOf(row.inputs[k])]));
  const joints = Object.fromEntries(rows.map((row) => [row.joint.name, settings(row)]));
  return { joints, force_n: valueOf($("force-limit")) };
}

function showEdits() {
  $("force-limit").classList.toggle("changed", isChanged($("force-limit")));
  for (const { joint, inputs, usual } of rows) {
    for (const input of inputs) input.classList.toggle("changed", isChanged(input));
    const threshold = joint.usual_threshold_nm * valueOf(inputs[0]);
    usual.textContent = threshold ? `${threshold.toFixed(1)} ${joint.unit}` : "–";
  }
}

function makeRow(joint) {
  const inputs = KEYS.map((key) => {
    const ceiling = joint.ceiling[key];
    return element("input", {
      type: "number",
      step: "any",
      min: key === "scale" ? MIN_SCALE : 0,
      max: ceiling ?? "",
      required: ceiling !== null,
      placeholder: ceiling === null ? "none" : "",
      title: ceiling === null ? joint.unit : `at most ${ceiling}`,
      ariaLabel: `${joint.name} ${key}`,
    });
  });
  return { joint, inputs, usual: span("quiet") };
}

export function setUpThresholds(robot) {
  rows = robot.joints.map(makeRow);
  Object.assign($("force-limit"), { max: robot.max_force_n ?? "", required: robot.max_force_n !== null });
  $("threshold-rows").replaceChildren(...rows.map(({ joint, inputs: [scale, ...limits], usual }) =>
    element("tr", {}, ...[span("name", joint.name), scale, usual, ...limits].map((cell) => element("td", {}, cell)))));
  $("thresholds").oninput = () => {
    showEdits();
    say("");
  };
  $("thresholds").onsubmit = (submit) => {
    submit.preventDefault();
    attempt(submit.submitter.value === "apply" ? () => change("PUT", proposed()) : preview);
  };
  $("discard").onclick = () => attempt(async () => take(await request("GET", "thresholds")));
  $("restore").onclick = () => attempt(() => change("DELETE"));

  const profiles = Object.entries(robot.profiles).map(([name, profile]) =>
    element("button", { onclick: () => command("PUT", "profile", { name }) }, `${name}, ${profile.max_s} s`));
  const end = element("button", { onclick: () => command("DELETE", "profile") }, "End profile");
  $("profiles").replaceChildren(...(profiles.length ? [span("quiet", "Profiles"), ...profiles, end] : []));
}

// Edits keep their old tag, so that they cannot undo someone else's change unnoticed.
export async function refreshThresholds() {
  const response = await request("GET", "thresholds");
  await take(response, () => !isEdited());
}

async function take(response, isWanted = () => true) {
  const { joints, force_n } = await response.json();
  if (!isWanted()) return;
  $("force-limit").value = $("force-limit").defaultValue = force_n ?? "";
  tag = response.headers.get("etag");
  for (const { joint, inputs } of rows) {
    KEYS.forEach((key, k) => (inputs[k].value = inputs[k].defaultValue = joints[joint.name][key] ?? ""));
  }
  showEdits();
}

function say(text, forecasts = []) {
  setText("threshold-answer", text);
  $("forecasts").replaceChildren(...forecasts);
}

async function attempt(work) {
  say("");
  try {
    await work();
  } catch (error) {
    say(error.status === 412 ? "Someone else has changed them. Discard your edits to see how." : explain(error));
  }
}

async function change(method, body) {
  await take(await request(method, "thresholds", { body, headers: { "if-match": tag ?? '"none"' } }));
  say("In force now.");
}

function fateOf({ fate, delay_s, reason, event }) {
  if (fate === "unknown") return reason;
  if (fate === "appears") return "would stop the arm";
  if (fate === "vanishes") return event.verdict === "real" ? "A REAL STOP WOULD VANISH" : "would vanish";
  if (!delay_s) return "would come at the same moment";
  return `would come ${Math.abs(1000 * delay_s).toFixed(0)} ms ${delay_s > 0 ? "later" : "earlier"}`;
}

async function preview() {
  say("Replaying the saved events…");
  const body = proposed();
  const { forecasts } = await (await request("POST", "thresholds/preview", { body })).json();
  if (JSON.stringify(body) !== JSON.stringify(proposed())) return;
  const count = (fate) => forecasts.filter((forecast) => forecast.fate === fate).length;
  const summary = `Stops: ${count("stays")} stay, ${count("vanishes")} vanish, ${count("appears")} new.`;
  say(forecasts.length ? summary : "No saved stop depends on thresholds yet.", forecasts.map((forecast) =>
    element("li", {},
      kindTag(forecast.event),
      span("quiet", ` ${when(forecast.event.time)} `),
      forecast.event.verdict && span("tag", `marked ${forecast.event.verdict}`),
      element("strong", {}, ` ${fateOf(forecast)}`))));
}
