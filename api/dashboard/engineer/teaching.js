// Teaches a false stop away: first what that would cost, then Apply, then Undo.
import { button, element, fill, paragraph } from "../dom.js";
import { amount, capital, counted } from "../format.js";
import { explain, outcomeOf, read, request, send } from "../service.js";
import { REPLAYS_MS, forecastList, isWorse, leftOutList } from "./forecasts.js";

const TEACHABLE = ["collision", "contact"];

function costOf({ title, allows, force_n }) {
  const text = `${capital(title)}. ${allows} A push like the taught one goes unseen there up to that size.`;
  return paragraph("", element("strong", {}, `Cost: ${amount(force_n, "N")}. `), text);
}

function realStops({ forecasts, left_out }) {
  const changed = forecasts.filter((one) => one.fate !== "stays" || one.delay_s);
  if (!forecasts.length) return paragraph("warning", "No stop that is marked real has a recording, so there is nothing to check this against.");
  const summary = `Of ${counted(forecasts.length, "stop")} marked real, ${changed.length || "none"} would change.`;
  return [paragraph(changed.some(isWorse) ? "warning" : "", summary), ...forecastList(forecasts), leftOutList(left_out, "real stop")];
}

// From an event's changes of calibration, oldest first: each taught checksum, and what it replaced.
function taughtIn(actions) {
  const taught = new Map();
  for (const { before: { calibration: from }, after: { calibration: to } } of actions) {
    const isUndo = taught.get(from) === to;
    if (from !== to && !isUndo) taught.set(to, from);
  }
  return taught;
}

// What is applied is read from the audit trail and the watcher, and not remembered here. So Undo is
// right after a reload, after a lost answer, and in another tab.
export class Teaching {
  constructor(parent, id, robot) {
    Object.assign(this, { parent, id, robot, proposal: null, taught: new Map(), isTeachable: false, isBusy: false });
    this.result = element("div", { className: "stack" });
    this.standing = element("p", { role: "status" });
    this.answer = element("div", { role: "status" });
    this.starter = button("Teach it away…", () => this.workOut());
    this.applier = button("Apply", () => this.apply(), "primary");
    this.undoer = button("Undo", () => this.undo());
    parent.replaceChildren(
      element("h3", {}, "A false stop"),
      paragraph("", "Teaching allows for this force at this one place in the cycle. You see its cost before anything changes."),
      this.result,
      element("div", { className: "row" }, this.starter, this.applier, this.undoer),
      this.standing,
      this.answer,
    );
    this.arrange();
  }

  show(event) {
    this.isTeachable = event.verdict === "false" && TEACHABLE.includes(event.cause) && event.has_recording;
    this.arrange();
  }

  setRobot(robot) {
    this.robot = robot;
    this.arrange();
  }

  async refresh() {
    const { actions } = await read(`audit?kind=calibration&event=${this.id}&after=0&limit=1000`);
    this.taught = taughtIn(actions);
    this.arrange();
  }

  arrange() {
    const { calibration_checksum: inForce, previous_calibration_checksum: previous } = this.robot;
    const isApplied = this.taught.has(inForce);
    // Going back would otherwise put some other calibration in force.
    const canUndo = isApplied && this.taught.get(inForce) === previous;
    this.parent.hidden = !this.isTeachable && !isApplied;
    this.starter.disabled = this.isBusy || isApplied;
    this.applier.disabled = this.isBusy || this.proposal?.replaces !== inForce;
    this.undoer.disabled = this.isBusy || !canUndo;
    fill(this.standing, this.standingText(isApplied, canUndo));
  }

  standingText(isApplied, canUndo) {
    const inForce = this.robot.calibration_checksum;
    if (canUndo) return `It is taught away, in the calibration ${inForce}. If the arm is stopped, reset to go on.`;
    if (isApplied) return `It is taught away, in the calibration ${inForce}. That has been changed and put back since, so this cannot be undone here.`;
    if ([...this.taught.values()].includes(inForce)) return "The teaching has been undone.";
    if (this.taught.size) return "It was taught away, and another calibration has been taken up since.";
    return this.proposal && "Nothing has changed yet. A live arm must be stopped before you apply it.";
  }

  async busyWith(text, work, inWords) {
    this.isBusy = true;
    this.arrange();
    fill(this.answer, text && paragraph("quiet", text));
    fill(this.answer, await work().then(() => null, (error) => paragraph("problem", inWords(error))));
    await this.refresh().catch(() => {});
    this.isBusy = false;
    this.arrange();
  }

  workOut() {
    this.proposal = null;
    fill(this.result);
    return this.busyWith("Replaying this stop and those marked real…", async () => {
      this.proposal = await send("POST", `events/${this.id}/teach`, { timeout: REPLAYS_MS });
      const { places, warnings } = this.proposal;
      fill(this.result, places.map(costOf), warnings.map((text) => paragraph("warning", text)), realStops(this.proposal));
    }, explain);
  }

  apply() {
    const { replaces, calibration: text } = this.proposal;
    return this.busyWith("", () => request("PUT", `calibration?replaces=${replaces}&event=${this.id}`, { text }), outcomeOf);
  }

  undo() {
    const path = `calibration/previous?replaces=${this.robot.calibration_checksum}&event=${this.id}`;
    return this.busyWith("", () => request("POST", path), outcomeOf);
  }
}
