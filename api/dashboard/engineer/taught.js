// The taught places of the calibration in force, each of which can be removed.
import { takeUp } from "../commands.js";
import { ask } from "../dialogs.js";
import { $, button, element, fill, item, paragraph } from "../dom.js";
import { amount, capital } from "../format.js";
import { explain, read } from "../service.js";
import { calibrationChanges, placeTitle } from "./changes.js";

// `checksum` is of the calibration that the places were read from, and `event` goes into the audit trail.
export async function removePlaces(places, checksum, event) {
  const numbers = places.map(({ number }) => number);
  const without = (old) => ({ ...old, places: old.places.filter(({ number }) => !numbers.includes(number)) });
  const agreed = await ask(
    `Remove ${places.map(({ name }) => name).join(" and ")}?`,
    "Remove",
    paragraph("", "The stops that were taught away there can come again. A live arm must be stopped first."),
    await calibrationChanges(checksum, without),
  );
  const query = [...numbers.map((number) => `number=${number}`), `replaces=${checksum}`, event && `event=${event}`];
  if (agreed) await takeUp("Remove", "DELETE", `calibration/taught?${query.filter(Boolean).join("&")}`);
}

let inForce = null;
let shown = null;

function entry(place, checksum) {
  const remover = button("Remove…", () => removePlaces([place], checksum), "small");
  remover.ariaLabel = `Remove ${place.name}`;
  return item(
    element("div", { className: "row" }, element("strong", { className: "spread" }, capital(placeTitle(place))), remover),
    paragraph("", `A push like the taught one takes up to ${amount(place.force_n, "N")} more to stop the arm there.`));
}

export const taughtCard = {
  setRobot(robot) {
    inForce = robot.calibration_checksum;
  },

  async refresh() {
    if (shown === inForce) return;
    try {
      const { checksum, places } = inForce ? await read("sensitivity") : { checksum: null, places: [] };
      const taught = places.filter(({ number }) => number !== null);
      $("taught").replaceChildren(...taught.map((place) => entry(place, checksum)));
      [shown, $("taught-card").hidden] = [checksum, !taught.length];
    } catch (error) {
      fill($("taught"), item(paragraph("problem", explain(error))));
      [shown, $("taught-card").hidden] = [null, false];
    }
  },
};
