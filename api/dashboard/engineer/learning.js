// Learns the work again: start it, follow it, compare the two calibrations, and apply or discard.
import { command, takeUp } from "../commands.js";
import { ask } from "../dialogs.js";
import { $, button, element, fill, item, paragraph, span, table } from "../dom.js";
import { amount } from "../format.js";
import { explain, read } from "../service.js";
import { saveCalibration } from "./calibration_file.js";

const UNDER_WAY = ["recording", "calibrating", "trying", "comparing"];
const WHO_STOPS = { both: "both", in_force: "only the one in force", candidate: "only the candidate" };
const ABOUT = "The gateway records the next minutes of work, calibrates on them, and tries the result on further work. Nothing changes until you apply it. Run every program that the cell has, and keep people away.";

const minutesField = (value) => element("input", { type: "number", min: 0.05, max: 20, step: "any", required: true, value });
const [minutes, trialMinutes] = [minutesField(5), minutesField(2)];
const form = element(
  "form",
  { className: "filters" },
  element("label", {}, "Minutes to learn from ", minutes),
  element("label", {}, "Minutes to try it for ", trialMinutes),
  element("button", { className: "primary" }, "Start learning"),
);
const about = paragraph("", ABOUT);
const standing = element("p", { role: "status" });
const progress = element("progress", { ariaLabel: "How far this step has come" });
const count = paragraph("quiet");
const result = element("div", { className: "stack" });
const problem = paragraph("problem");
const applier = button("Apply…", apply, "primary");
const downloader = button("Download the candidate", download);
const discarder = button("Discard…", discard);
const buttons = element("div", { className: "row" }, applier, downloader, discarder);

let learning = null;
let newestRead = 0;

// A force that is not known counts as the looser.
function forceCells([name, from, to]) {
  const [old, fresh] = [from, to].map((force) => Math.round(force ?? Infinity));
  const tag = old !== fresh && (fresh > old ? span("tag bad", "looser") : span("tag", "tighter"));
  return [name, amount(from, "N") ?? "unknown", amount(to, "N") ?? "unknown", tag];
}

function summary({ seconds, in_force: old, candidate: fresh, warnings }) {
  const forces = [
    ["Slow squeeze, median", old.median_n, fresh.median_n],
    ["Slow squeeze, worst", old.worst_n, fresh.worst_n],
    ["Sudden push, typical", old.push_n, fresh.push_n],
  ];
  const rows = [
    [`Stops in ${amount(seconds, "s")} of work`, String(old.stops), String(fresh.stops), ""],
    ...forces.map(forceCells),
  ];
  return [
    table(["", "In force", "Candidate", ""], rows),
    paragraph("quiet", `The candidate is ${fresh.checksum}, and it was compared with ${old.checksum ?? "the defaults"}.`),
    ...fresh.not_ready.map((reason) => paragraph("warning", `Not ready: ${reason}`)),
    ...warnings.map((text) => paragraph("warning", text)),
  ];
}

const listOf = (heading, items) => (items.length ? [element("h3", {}, heading), element("ul", { className: "lines" }, items)] : []);

function details({ stops, places }) {
  const line = ({ at_s, by, message }) => item(element("strong", {}, `At ${amount(at_s, "s", 1)}, ${WHO_STOPS[by]}. `), message);
  return [...listOf("What the candidate allows for", places.map((text) => item(text))), ...listOf("Stops in the trial", stops.map(line))];
}

function arrange() {
  const { phase, sentence, done_s, wanted_s, comparison, objection } = learning;
  const [isUnderWay, isTried] = [UNDER_WAY.includes(phase), phase === "tried"];
  about.hidden = form.hidden = isUnderWay || (isTried && !objection);
  standing.className = phase === "failed" ? "problem" : "";
  fill(standing, sentence);
  progress.hidden = !isUnderWay;
  if (wanted_s) progress.value = done_s / wanted_s;
  else progress.removeAttribute("value");
  fill(count, wanted_s > 0 && `${amount(done_s, "s")} of ${amount(wanted_s, "s")} of work`);
  fill(result, isTried && [objection && paragraph("danger", `It cannot be applied. ${objection}`), ...summary(comparison), ...details(comparison)]);
  applier.hidden = downloader.hidden = !isTried;
  applier.disabled = Boolean(objection);
  buttons.hidden = !isUnderWay && !isTried;
}

async function refresh() {
  const number = ++newestRead;
  const answer = await read("learning");
  if (number !== newestRead) return;
  if (answer.phase !== learning?.phase) fill(problem);
  learning = answer;
  arrange();
}

async function follow(order) {
  await order;
  await refresh().catch(() => {});
}

async function apply() {
  const { comparison } = learning;
  const stopFirst = paragraph("", "A live arm must be stopped first, and be reset afterwards. You can choose the present calibration again at any time.");
  if (!(await ask("Apply the candidate?", "Apply", ...summary(comparison), stopFirst))) return;
  await follow(takeUp("Apply", "POST", `learning/apply?candidate=${comparison.candidate.checksum}`));
}

async function discard() {
  const text = paragraph("", "What has been recorded and learned is deleted. The calibration in force stays.");
  if (await ask("Discard this learning?", "Discard", text)) await follow(command("Discard", "DELETE", "learning"));
}

async function download() {
  const saved = saveCalibration("learning/candidate", learning.comparison.candidate.checksum);
  fill(problem, await saved.then(() => null, explain));
}

export const learningCard = {
  setUp() {
    for (const part of [form, progress, buttons]) part.hidden = true;
    $("learning").append(standing, progress, count, result, buttons, problem, about, form);
    form.onsubmit = (event) => {
      event.preventDefault();
      follow(command("Learn again", "POST", "learning", { body: { minutes: minutes.valueAsNumber, trial_minutes: trialMinutes.valueAsNumber } }));
    };
  },

  refresh,
};
