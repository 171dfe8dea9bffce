// What an operator may need before a reset. Each button keeps its place, whether or not it applies.
import { command } from "../commands.js";
import { ask } from "../dialogs.js";
import { $, fill, paragraph } from "../dom.js";
import { amount } from "../format.js";
import { changeOfLoad } from "../incident.js";

const RECOVERY_S = 10;

let robot;
let status;

const lasting = (name) => status.causes.find(({ cause, lasts }) => cause === name && lasts);
const adoption = ({ change_kg }) => `Adopt ${amount(Math.abs(change_kg), "kg", 2)}${change_kg < 0 ? " less" : ""}`;
const isRecovering = () => status.state === "stopped" && status.permit;

export const speedLimits = (of) =>
  `${of.recovery_tool_speed_m_s} m/s at the tool and ${of.recovery_joint_speed_rad_s} rad/s at a joint`;

// Each names the stop that was in view when it was pressed, however long its question is open.
async function recover() {
  if (isRecovering()) return command("End recovery", "POST", "recover", { body: { seconds: 0 } });
  const body = { stop: status.stop, seconds: Math.min(RECOVERY_S, robot.max_recovery_s) };
  const agreed = await ask(
    `Let the arm move slowly for ${body.seconds} s?`,
    "Start recovery",
    paragraph("", "Use this to jog the arm off what it has hit. Collisions do not stop it meanwhile."),
    paragraph("", `The recovery ends if the arm presses harder, or passes ${speedLimits(robot)}.`),
  );
  if (agreed) await command("Recovery", "POST", "recover", { body });
}

async function adopt() {
  const [body, load] = [{ stop: status.stop }, lasting("payload")];
  const agreed = await ask(
    `Is the tool really ${changeOfLoad(load)}?`,
    adoption(load),
    paragraph("", "Look first. Someone who is being pressed on, or who leans on the arm, feels the same as a load."),
  );
  if (agreed) await command("Adopt payload", "POST", "payload/adopt", { body });
}

async function acceptClock() {
  const body = { stop: status.stop };
  const agreed = await ask(
    "Has the sender only paused its clock?",
    "Accept the clock",
    paragraph("", "If its samples are in truth old, the arm would be stopped too late."),
  );
  if (agreed) await command("Accept the clock", "POST", "clock/accept", { body });
}

export const actions = {
  setUp() {
    $("recover").onclick = recover;
    $("adopt").onclick = adopt;
    $("accept-clock").onclick = acceptClock;
  },

  setRobot(given) {
    robot = given;
  },

  show(snapshot) {
    status = snapshot.status;
    const load = lasting("payload");
    $("recover").disabled = status.state !== "stopped";
    $("adopt").disabled = !load;
    $("accept-clock").disabled = !lasting("backlog");
    fill($("recover"), isRecovering() ? "End recovery" : "Recovery");
    fill($("adopt"), load ? adoption(load) : "Adopt payload");
  },

  showLost() {
    for (const id of ["recover", "adopt", "accept-clock"]) $(id).disabled = true;
  },
};
