// The bar that is always in view, with the state, Reset and Stop; and the notices below it.
import { command } from "./commands.js";
import { $, fill, item } from "./dom.js";
import { changeOfLoad, forceOf, incidentOf, placeOf, titleOf } from "./incident.js";
import { signIn } from "./session.js";

const DISC = "M50 2a48 48 0 1 0 .01 0Z";
const TRIANGLE = "M50 4 99 94H1Z M45 34h10v32H45Z M45 73h10v10H45Z";
const CROSS = "M18 2 50 34 82 2 98 18 66 50 98 82 82 98 50 66 18 98 2 82 34 50 2 18Z";
// Each state has a word and a shape, besides its colour.
const LOOKS = {
  watching: ["WATCHING", `${DISC} M22 52l9-9 12 12 26-26 9 9-35 35Z`],
  shadow: ["SHADOW", `${DISC} M50 14a36 36 0 0 1 0 72Z`],
  starting: ["STARTING", "M18 4h64v16L58 50l24 30v16H18V80l24-30-24-30Z"],
  stopped: ["STOPPED", "M30 2h40l28 28v40L70 98H30L2 70V30Z M20 41h60v18H20Z"],
  recovery: ["RECOVERY", TRIANGLE],
  guiding: ["GUIDING", TRIANGLE],
  unknown: ["UNKNOWN", CROSS],
  lost: ["NO CONTACT", CROSS],
};

let robot;
// The stop that is on the screen. Reset names it, so that it cannot clear a newer one.
let stop = null;

function showLook(look, line, notices) {
  const [word, outline] = LOOKS[look];
  document.body.dataset.state = look;
  document.title = `${word} · ${robot?.name ?? "torquewatch"}`;
  $("symbol").firstChild.setAttribute("d", outline);
  fill($("state"), word);
  fill($("state-line"), line);
  fill($("notices"), notices.filter(Boolean).map((notice) => item(notice)));
}

function stopLine(status) {
  const incident = incidentOf(status);
  // After an adoption the old cause would only mislead.
  if (!incident || status.is_adopted) return status.advice;
  const lasting = status.causes.filter(({ lasts }) => lasts);
  // A cause that has cleared must not hide one that still bars the reset.
  const shown = incident.lasts ? incident : lasting.at(-1) ?? incident;
  const force = shown.peak_force_n && forceOf(shown);
  return [titleOf(shown), placeOf(shown, robot), force, shown.lasts && changeOfLoad(shown), shown.lasts === false && "cleared"].filter(Boolean).join(" · ");
}

function lookOf(status) {
  const { state, shadow, profile } = status;
  if (state === "unknown") return [state, "The watcher is silent."];
  if (state === "starting") return [state, status.trouble ?? "Waiting for steady data."];
  if (shadow) return ["shadow", state === "stopped" ? `Would stop: ${stopLine(status)}` : "Nothing stops the arm."];
  if (state === "stopped" && status.permit) {
    return ["recovery", `${Math.ceil(status.recovery_left_s)} s left · collisions do not stop the arm`];
  }
  if (state === "stopped") return [state, stopLine(status)];
  if (robot.profiles[profile?.name]?.guiding) return ["guiding", "Only a very hard push stops the arm."];
  return [state, "The arm may move."];
}

// A stop can do no harm by coming late, so one that lacked the token is sent again with it.
async function stopArm() {
  const error = await command("Stop", "POST", "stop");
  if (error?.status === 401 && (await signIn("Sign in, and the stop is sent at once."))) {
    await command("Stop", "POST", "stop");
  }
}

export const bar = {
  setUp() {
    $("stop").onclick = stopArm;
    $("reset").onclick = () => command("Reset", "POST", "reset", { body: { stop } });
  },

  setRobot(given) {
    robot = given;
    fill($("robot"), robot.name);
  },

  show({ status }) {
    stop = status.stop;
    $("reset").disabled = status.state !== "stopped";
    showLook(...lookOf(status), [
      status.state === "unknown" && "Only a stop output that fails safe stops the arm now.",
      status.failed_to_halt && "The arm did not halt in time. Use the emergency stop.",
      status.shadow && "Shadow mode: nothing stops the arm, not even Stop.",
      !status.calibration_checksum && "There is no calibration, so only hard collisions are caught.",
      status.calibration_ready === false && "The calibration is not ready: it failed its own checks, so expect false stops or missed touches.",
      status.drives_off && "The drives are off, so contacts cannot be seen.",
      status.store_problem && `Events cannot be stored: ${status.store_problem}`,
      status.sim_time && !robot.demo && "On a simulator’s clock: samples may fall behind.",
    ]);
  },

  showLost(reason) {
    $("reset").disabled = true;
    showLook("lost", reason, [`${reason} The arm may be moving, and may not be watched.`]);
  },
};
