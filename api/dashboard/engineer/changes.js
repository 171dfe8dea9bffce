// Old beside new, in newtons, for a change of thresholds or of calibration that is about to be made.
import { paragraph, span, table } from "../dom.js";
import { amount, counted } from "../format.js";
import { explain, read } from "../service.js";

export const SETTINGS = { scale: "scale", peak_nm: "peak limit", continuous_nm: "RMS limit" };

function changesOf(old, fresh, robot) {
  const ofJoint = ({ name, unit }) =>
    Object.entries(SETTINGS).map(([key, label]) => ({
      name: `${name} ${label}`,
      unit: key === "scale" ? "×" : unit,
      from: old.joints[name][key],
      to: fresh.joints[name][key],
    }));
  const force = { name: "Force limit", unit: "N", from: old.force_n, to: fresh.force_n };
  return [...robot.joints.flatMap(ofJoint), force].filter(({ from, to }) => from !== to);
}

const HEADINGS = ["Setting", "Old", "New", ""];
const PUSHES = { sudden_n: "A sudden push stops it at about", steady_n: "A slow squeeze stops it at about" };

const verdictTag = (isLooser) => (isLooser ? span("tag bad", "looser") : span("tag", "tighter"));
const sensitivityOf = (checksum) => read(`sensitivity?calibration=${checksum}`);
const unknown = (error) => paragraph("problem", `What this means in newtons is not known. ${explain(error)}`);

export const placeTitle = ({ name, tool_m }) => `${name} at (${tool_m.map((value) => amount(value, "", 2)).join(", ")}) m`;

// Which joint notices a push depends on the pose, so unequal scales give a range.
function forceUnder({ joints }, force, ceiling) {
  const scales = Object.values(joints).map(({ scale }) => scale);
  const [least, most] = [Math.min(...scales), Math.max(...scales)].map((scale) => Math.round(Math.min(scale * force, ceiling)));
  return `${least === most ? "" : `${least} to `}${amount(most, "N")}`;
}

// Resolves with null if nothing would change.
export async function comparison(old, fresh, robot) {
  const changes = changesOf(old, fresh, robot);
  if (!changes.length) return null;
  const isLooser = ({ from, to }) => (to ?? Infinity) > (from ?? Infinity);
  const text = (value, unit) => (value === null ? "no limit" : `${value} ${unit}`);
  const cells = (one) => [one.name, text(one.from, one.unit), text(one.to, one.unit), verdictTag(isLooser(one))];
  const [looser, scales] = [changes.filter(isLooser).length, changes.filter(({ unit }) => unit === "×")];
  const inNewtons = (usual) =>
    table(["On the tool, typically", ...HEADINGS.slice(1)], Object.entries(PUSHES).map(([key, name]) => [
      name,
      ...[old, fresh].map((set) => forceUnder(set, usual[key], key === "steady_n" ? robot.ceiling_n : Infinity)),
      verdictTag(scales.some(isLooser)),
    ]));
  return [
    looser > 0 && paragraph("warning", `This loosens ${counted(looser, "limit")}, so the arm may push harder before it stops.`),
    scales.length > 0 && robot.calibration_checksum && (await sensitivityOf(robot.calibration_checksum).then(inNewtons, unknown)),
    table(HEADINGS, changes.map(cells)),
  ];
}

// A station is known by its name alone, since two calibrations never find it at the very same place.
function forcesOf({ places, ...usual }, scale) {
  const forces = new Map(Object.entries(PUSHES).map(([key, name]) => [name, scale * usual[key]]));
  for (const place of places) {
    const name = `At the ${place.number ? placeTitle(place) : place.name}`;
    forces.set(name, Math.max(forces.get(name) ?? 0, scale * usual.steady_n + place.force_n));
  }
  return { names: [...forces.keys()], at: (name) => Math.round(forces.get(name) ?? scale * usual.steady_n) };
}

// `old` and `fresh` are as /v1/sensitivity gives them.
async function forcesTable(old, fresh) {
  const scale = Math.max(...Object.values((await read("thresholds")).joints).map((joint) => joint.scale));
  const [before, after] = [old, fresh].map((one) => forcesOf(one, scale));
  const names = [...new Set([...before.names, ...after.names])].filter((name) => before.at(name) !== after.at(name));
  if (!names.length) return [paragraph("", `A slow squeeze on the tool would still stop the arm at about ${amount(scale * old.steady_n, "N")}.`)];
  const isLooser = (name) => after.at(name) > before.at(name);
  return [
    names.some(isLooser) && paragraph("warning", "This loosens it, so the arm may push harder before it stops."),
    table(["Force that stops the arm", ...HEADINGS.slice(1)],
      names.map((name) => [name, amount(before.at(name), "N"), amount(after.at(name), "N"), verdictTag(isLooser(name))])),
  ];
}

// Compares the calibration with the checksum `inForce` to another's, or to what a function makes of it.
export async function calibrationChanges(inForce, other) {
  try {
    const old = await sensitivityOf(inForce);
    return await forcesTable(old, typeof other === "string" ? await sensitivityOf(other) : other(old));
  } catch (error) {
    return [unknown(error)];
  }
}
