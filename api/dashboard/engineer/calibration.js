// The calibration in force, with its stations, and the way back to each earlier one.
import { takeUp } from "../commands.js";
import { ask } from "../dialogs.js";
import { $, button, element, fill, item, paragraph, span } from "../dom.js";
import { amount, capital, counted, when } from "../format.js";
import { explain, read } from "../service.js";
import { saveCalibration } from "./calibration_file.js";
import { calibrationChanges } from "./changes.js";

const UNCALIBRATED = "There is none, so only hard collisions are caught.";

const earlier = element("ul", { id: "earlier-calibrations", className: "lines" });
const heading = element("h3", { hidden: true }, "Earlier calibrations");
const problem = paragraph("problem");

let inForce = null;
let kept = [];

async function choose(checksum, title, action) {
  const [current, reasons] = [inForce, kept.find((one) => one.checksum === checksum)?.not_ready ?? []];
  const agreed = await ask(
    title,
    action,
    paragraph("", `${checksum} takes the place of ${current ?? "the defaults"}, with its own thresholds, stations and taught places. A live arm must be stopped first.`),
    reasons.map((reason) => paragraph("warning", `Not ready: ${reason}`)),
    current && (await calibrationChanges(current, checksum)),
  );
  const path = `calibrations/${checksum}/use${current ? `?replaces=${current}` : ""}`;
  if (agreed) await takeUp(action, "POST", path);
}

function lineOf({ checksum, last_used, push_n, stations, taught_n, not_ready }) {
  const facts = `Last used ${when(last_used, "short")}. A push of about ${amount(push_n, "N")} stops the arm. It has ${counted(stations, "station")} and ${counted(taught_n.length, "taught place")}.`;
  const save = () => saveCalibration(`calibrations/${checksum}`, checksum).catch((error) => fill(problem, explain(error)));
  return item(
    element("div", { className: "row" },
      span("spread", element("strong", {}, checksum), " ", not_ready.length > 0 && span("tag bad", "not ready")),
      button("Download", save),
      button("Choose…", () => choose(checksum, "Choose this calibration again?", "Choose")),
    ),
    paragraph("", facts),
  );
}

function listEarlier() {
  const others = kept.filter(({ checksum }) => checksum !== inForce);
  heading.hidden = !others.length;
  fill(earlier, others.map(lineOf));
}

export const calibrationCard = {
  setUp() {
    $("places").after(heading, earlier, problem);
  },

  setRobot(robot) {
    const { calibration_checksum: checksum, previous_calibration_checksum: previous, places } = robot;
    const entry = ({ title, allows }) => item(element("strong", {}, capital(title)), paragraph("", allows));
    inForce = checksum;
    fill($("calibration"), checksum ? `${checksum} is in force.${places.length ? "" : " It has no stations or taught places."}` : UNCALIBRATED);
    fill($("places"), places.filter(({ name }) => !name.startsWith("taught")).map(entry));
    $("calibration-back").disabled = !previous;
    $("calibration-back").onclick = () => choose(previous, "Go back to the previous calibration?", "Go back");
    listEarlier();
  },

  async refresh() {
    kept = (await read("calibrations")).calibrations;
    fill(problem);
    listEarlier();
  },
};
