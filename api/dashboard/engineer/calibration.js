// The calibration in force, with its stations and taught places, and the way back to the last one.
import { command } from "../commands.js";
import { ask } from "../dialogs.js";
import { $, element, fill, item, paragraph } from "../dom.js";
import { capital } from "../format.js";
import { calibrationChanges } from "./changes.js";

const UNCALIBRATED = "There is none, so only hard collisions are caught.";

async function goBack({ calibration_checksum: current, previous_calibration_checksum: previous }) {
  const agreed = await ask(
    "Go back to the previous calibration?",
    "Go back",
    paragraph("", `${previous} takes the place of ${current}, with its own thresholds, stations and taught places. A live arm must be stopped first.`),
    await calibrationChanges(current, previous),
  );
  if (agreed) await command("Go back", "POST", `calibration/previous?replaces=${current}`);
}

export const calibrationCard = {
  setRobot(robot) {
    const { calibration_checksum: checksum, places } = robot;
    const entry = ({ title, allows }) => item(element("strong", {}, capital(title)), paragraph("", allows));
    fill($("calibration"), checksum ? `${checksum} is in force.${places.length ? "" : " It has no stations or taught places."}` : UNCALIBRATED);
    fill($("places"), places.filter(({ name }) => !name.startsWith("taught")).map(entry));
    $("calibration-back").disabled = !robot.previous_calibration_checksum;
    $("calibration-back").onclick = () => goBack(robot);
  },
};
