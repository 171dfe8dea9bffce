// The thresholds and limits in force, and their editor with its preview.
import { ask } from "../dialogs.js";
import { $, element, fill, paragraph, span, table } from "../dom.js";
import { amount, counted, limitText } from "../format.js";
import { explain, outcomeOf, read, request, send } from "../service.js";
import { SETTINGS, comparison } from "./changes.js";
import { REPLAYS_MS, forecastList, leftOutList, newStopList } from "./forecasts.js";
import { NumberField } from "./number_field.js";

const MIN_SCALE = 0.5;
const CONFLICT = 412;

let robot;
let profile = null;
let residuals = [];
// While editing: the set that the edits began from, its tag, and the fields.
let draft = null;

// What was in force when the answer on the page was given, if it is true only under that.
let answerHoldsFor = null;
let reads = 0;

const basisOf = (tag) => `${tag} ${robot.calibration_checksum}`;

function say(...content) {
  answerHoldsFor = null;
  fill($("limits-answer"), ...content);
}

function sayUnder(basis, ...content) {
  say(...content);
  answerHoldsFor = basis;
  // An older answer to a read would take this for outdated.
  reads += 1;
}

// The tag lets the service refuse a change that would undo someone else's unnoticed.
async function readSet() {
  const response = await request("GET", "thresholds");
  return { set: await response.json(), tag: response.headers.get("etag") };
}

// `cellOf` gets a joint and a key of SETTINGS.
function limitsTable(cellOf, scaleOf) {
  const units = [...new Set(robot.joints.map(({ unit }) => unit))];
  const unit = units.join(" or ");
  const usual = (joint) => amount(joint.usual_threshold_nm * scaleOf(joint) || null, "", 1) ?? "–";
  const cells = (joint) => {
    const [scale, ...limits] = Object.keys(SETTINGS).map((key) => cellOf(joint, key));
    return [units.length > 1 ? `${joint.name} (${joint.unit})` : joint.name, scale, span("usual", usual(joint)), ...limits];
  };
  const headings = ["Joint", "Scale (×)", `Usual threshold (${unit})`, `Peak limit (${unit})`, `RMS limit (${unit})`];
  return table(headings, robot.joints.map(cells));
}

async function showInForce() {
  const [name, turn] = [profile, ++reads];
  const [{ set: own, tag }, inForce] = await Promise.all([readSet(), name && read(`thresholds?profile=${encodeURIComponent(name)}`)]);
  if (turn !== reads) return;
  if (answerHoldsFor && answerHoldsFor !== basisOf(tag)) say();
  let changed = 0;
  const cell = (of) => {
    const [value, usual, configured] = [inForce ?? own, own, robot.configured_thresholds].map(of);
    changed += usual !== configured;
    return [
      value === usual ? span(usual === configured ? "" : "changed", limitText(value)) : [element("mark", {}, limitText(value)), span("quiet", ` usually ${limitText(usual)}`)],
      usual !== configured && span("quiet configured", ` settings: ${limitText(configured)}`),
    ].flat();
  };
  const values = [
    limitsTable(({ name: joint }, key) => cell((set) => set.joints[joint][key]), (joint) => (inForce ?? own).joints[joint.name].scale),
    paragraph("", "Force limit at the tool (N): ", cell((set) => set.force_n)),
  ];
  const differences = `${counted(changed, "value")} ${changed === 1 ? "differs" : "differ"} from the settings. All others follow them.`;
  fill($("limits-in-force"),
    name && paragraph("warning", `The profile “${name}” is in force. The values that it sets are marked.`),
    paragraph("", changed ? differences : "No value has been changed from the settings."),
    values);
}

// `typed` has the entries to begin with, in the order of the fields, and null for the others.
async function edit(typed = []) {
  const { set, tag } = await readSet();
  const fieldOf = ({ name, unit, ceiling }, key) =>
    new NumberField(`${name} ${SETTINGS[key]}`, set.joints[name][key],
      key === "scale" ? { least: MIN_SCALE, most: ceiling[key], unit: "" } : { most: ceiling[key], unit });
  const byKey = (make) => Object.fromEntries(Object.keys(SETTINGS).map((key) => [key, make(key)]));
  const joints = new Map(robot.joints.map((joint) => [joint.name, byKey((key) => fieldOf(joint, key))]));
  const force = new NumberField("Force limit", set.force_n, { most: robot.max_force_n, unit: "N" });
  const fields = [...[...joints.values()].flatMap(Object.values), force];
  const entered = () => ({
    joints: Object.fromEntries([...joints].map(([name, own]) => [name, byKey((key) => own[key].parsed.value)])),
    force_n: force.parsed.value,
  });
  const tableNow = (cellOf) => limitsTable(cellOf, ({ name }) => joints.get(name).scale.parsed.value);
  $("limits-fields").replaceChildren(
    tableNow(({ name }, key) => joints.get(name)[key].node),
    element("div", { className: "row" }, "Force limit at the tool (N)", force.node));
  $("limits-form").oninput = () => {
    const usual = tableNow(() => "").querySelectorAll(".usual");
    $("limits-fields").querySelectorAll(".usual").forEach((cell, j) => fill(cell, usual[j].textContent));
    say();
  };
  fields.forEach((field, k) => {
    field.input.value = typed[k] ?? field.input.value;
    field.check();
  });
  setDraft({ set, tag, fields, entered });
  $("limits-form").oninput();
}

function setDraft(given) {
  draft = given;
  $("limits-form").hidden = !draft;
  $("limits-shown").hidden = Boolean(draft);
  fill($("limits-title"), draft ? "Change the thresholds and limits" : "Thresholds and limits in force");
  say();
}

// Returns the set that is entered, or null after pointing at what is wrong with it.
function proposed() {
  const wrong = draft.fields.filter((field) => !field.check());
  wrong[0]?.input.focus();
  return wrong.length ? null : draft.entered();
}

// Whoever skips the preview is still told of a peak limit that the arm passes as it stands.
function passedNow(fresh) {
  const sentence = ({ joint, measured_nm }, j) => {
    const [torque, limit] = [Math.abs(measured_nm), fresh.joints[joint].peak_nm];
    return limit !== null && torque > limit && `${joint} gives ${amount(torque, robot.joints[j].unit, 1)} now.`;
  };
  const passed = residuals.map(sentence).filter(Boolean);
  return passed.length > 0 && paragraph("danger", `The arm would stop at once. ${passed.join(" ")}`);
}

async function showConflict() {
  const next = draft ? "Your entries now stand on top of theirs. Look, and apply again." : "Look at what is in force, and begin again.";
  if (draft) await edit(draft.fields.map(({ input }) => (input.value === input.defaultValue ? null : input.value)));
  say(paragraph("problem", `Not done. Someone else has changed them meanwhile. ${next}`));
}

async function change(title, { set, tag }, fresh, method) {
  const changes = await comparison(set, fresh, robot);
  if (!changes) return sayUnder(basisOf(tag), paragraph("", "That would change nothing."));
  if (!(await ask(title, "Apply", passedNow(fresh), changes))) return;
  let response;
  try {
    response = await request(method, "thresholds", { body: method === "PUT" ? fresh : undefined, headers: { "if-match": tag } });
  } catch (error) {
    return error.status === CONFLICT ? showConflict() : say(paragraph("problem", outcomeOf(error)));
  }
  setDraft(null);
  sayUnder(basisOf(response.headers.get("etag")), paragraph("", "The change is in force."));
  await showInForce().catch(() => {});
}

function atOnceText({ at_once: messages, once_profile_ends }) {
  if (messages === null) return paragraph("warning", "There are no fresh samples to replay, so it is not known whether the arm would stop at once.");
  if (!messages.length) return paragraph("", `The last few seconds would have brought no new stop${profile ? ", with the profile or without it" : ""}.`);
  return paragraph("danger", `The arm would stop ${once_profile_ends ? "when the profile ends" : "at once"}. ${messages.join(" ")}`);
}

async function preview(body) {
  say(paragraph("quiet", "Replaying the saved events…"));
  $("limits-answer").scrollIntoView({ block: "nearest" });
  const basis = basisOf((await readSet()).tag);
  const found = await send("POST", "thresholds/preview", { body, timeout: REPLAYS_MS });
  const { forecasts, left_out, new_stops } = found;
  if (JSON.stringify(body) !== JSON.stringify(draft?.entered())) return;
  const count = (fate) => forecasts.filter((one) => one.fate === fate).length;
  const fates = `${count("stays")} would stay, ${count("vanishes")} would vanish, and ${counted(count("appears") + new_stops.length, "new stop")} would come.`;
  sayUnder(
    basis,
    atOnceText(found),
    paragraph("", forecasts.length + new_stops.length ? `Of the saved stops, ${fates}` : "No saved stop could be replayed. Faults do not depend on thresholds."),
    newStopList(new_stops),
    forecastList(forecasts),
    leftOutList(left_out, "stop"),
  );
  $("limits-answer").scrollIntoView({ block: "nearest" });
}

const attempt = (work) => work().catch((error) => say(paragraph("problem", explain(error))));

export const limitsCard = {
  setUp() {
    $("limits-edit").onclick = () => attempt(() => edit());
    $("limits-cancel").onclick = () => setDraft(null);
    $("limits-restore").onclick = () =>
      attempt(async () => change("Go back to the values of the settings?", await readSet(), robot.configured_thresholds, "DELETE"));
    $("limits-form").onsubmit = (event) => {
      event.preventDefault();
      const body = proposed();
      if (body) attempt(() => (event.submitter.value === "apply" ? change("Apply these changes?", draft, body, "PUT") : preview(body)));
    };
  },

  setRobot(given) {
    const namesOf = (one) => one?.joints.map(({ name }) => name).join();
    if (namesOf(robot) !== namesOf(given)) setDraft(null);
    robot = given;
  },

  show({ status }) {
    [profile, residuals] = [status.profile?.name ?? null, status.residuals];
    $("limits-under-profile").hidden = !profile;
  },

  refresh: () => showInForce().catch((error) => fill($("limits-in-force"), paragraph("problem", explain(error)))),
};
