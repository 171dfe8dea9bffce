// The dialog of one event: its figures, its mark, its plots, and teaching it away.
import { ArmDrawing } from "../arm.js";
import { openDialog } from "../dialogs.js";
import { $, element, facts, fill, paragraph } from "../dom.js";
import { amount, millis, when } from "../format.js";
import { directionOf, forceOf, placeOf, titleOf } from "../incident.js";
import { explain, read, request } from "../service.js";
import { Charts } from "./charts.js";
import { Marking } from "./marking.js";
import { Teaching } from "./teaching.js";

const NO_RECORDING = "There is no recording. It comes a few seconds after the event, and old ones make way for new.";

let robot;
let opened = null;

function figuresOf(event, stoppingN) {
  const unit = robot.joints.find(({ name }) => name === event.joint)?.unit ?? "Nm";
  const hasTorque = event.measured_nm !== null;
  return facts([
    ["Time", when(event.time)],
    ["Time in its recording", amount(event.start_s, "s", 3)],
    ["Where", placeOf(event, robot)],
    ["Peak force", forceOf(event)],
    ["Direction", directionOf(event)],
    ["Stopping force then", amount(stoppingN, "N")],
    ["Force limit", amount(event.threshold_n, "N", 1)],
    ["Joint", event.joint],
    ["Measured", amount(event.measured_nm, unit, 2)],
    ["Predicted", amount(event.predicted_nm, unit, 2)],
    [event.kind === "torque_limit" ? "Limit" : "Threshold", hasTorque && amount(event.threshold_nm, unit, 2)],
    ["Lasted", event.end_s === null ? "not seen to end" : amount(event.end_s - event.start_s, "s", 2)],
    ["Halted in", millis(event.halt_s)],
  ]);
}

// An answer that comes after the dialog has closed, or gone on to another event, is dropped.
class OpenEvent {
  constructor(id) {
    this.id = id;
    this.drawing = new ArmDrawing($("event-arm"), robot);
    this.marking = new Marking($("event-marking"), id, (event) => this.show(event));
    this.teaching = new Teaching($("event-teaching"), id);
    fill($("event-title"), `Event #${id}`);
    for (const part of ["message", "facts", "charts", "problem"]) fill($(`event-${part}`));
    $("download").disabled = true;
    $("download").onclick = () => this.attempt(() => this.download());
  }

  async attempt(work) {
    const problem = await work().then(() => "", explain);
    if (opened === this) fill($("event-problem"), problem);
  }

  refresh() {
    return this.attempt(async () => {
      const { saves } = this.marking;
      const event = await read(`events/${this.id}`);
      // An answer from before a mark was saved would take that mark back.
      if (saves === this.marking.saves) this.show(event);
      await this.teaching.refresh();
    });
  }

  show(event) {
    if (opened !== this) return;
    fill($("event-title"), `#${event.id} ${titleOf(event)}, ${when(event.time)}`);
    fill($("event-message"), event.message);
    this.event = event;
    fill($("event-facts"), figuresOf(event, this.stoppingN));
    this.drawing.draw(event.q?.length === robot.joints.length ? event.q : null, event);
    this.marking.show(event);
    this.teaching.show(event);
    $("download").disabled = !event.has_recording;
    if (this.isPlotted) return;
    fill($("event-charts"), paragraph("quiet", event.has_recording ? "Loading the plots…" : NO_RECORDING));
    this.isPlotted = event.has_recording;
    if (this.isPlotted) this.plot(event);
  }

  async plot(event) {
    const found = await read(`events/${this.id}/plot`).catch(explain);
    if (opened !== this) return;
    if (!found.points) return fill($("event-charts"), paragraph("problem", found));
    this.charts = new Charts($("event-charts"), robot.joints, { ceiling: found.ceiling_n, event });
    this.charts.draw(found.points);
    this.stoppingN = found.points.findLast(({ t }) => t < 0)?.stopping_force_n;
    fill($("event-facts"), figuresOf(this.event, this.stoppingN));
  }

  leave() {
    this.charts?.destroy();
    this.marking.leave();
  }

  // A plain link could not carry the token.
  async download() {
    const href = URL.createObjectURL(await (await request("GET", `events/${this.id}/recording`)).blob());
    element("a", { href, download: `event-${this.id}.mcap` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}

async function open(id) {
  opened?.leave();
  const mine = (opened = new OpenEvent(id));
  mine.refresh();
  $("event").scrollTop = 0;
  await openDialog($("event"));
  if (opened !== mine) return;
  mine.leave();
  opened = null;
}

export const eventDialog = {
  setUp() {
    document.addEventListener("click", ({ target }) => {
      const id = target.closest("[data-event]")?.dataset.event;
      if (id) open(id);
    });
    window.addEventListener("pagehide", () => opened?.marking.leave());
  },

  setRobot(given) {
    robot = given;
  },

  refresh: () => opened?.refresh(),
};
