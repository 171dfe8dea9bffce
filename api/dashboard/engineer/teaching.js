// Teaches a false stop away: first what that would cost, then Apply. Removes what was taught.
import { CHECKING } from "../commands.js";
import { button, element, fill, paragraph } from "../dom.js";
import { amount, capital, counted } from "../format.js";
import { TAKING_UP_MS, explain, outcomeOf, read, request, send } from "../service.js";
import { calibrationChanges, placeTitle } from "./changes.js";
import { REPLAYS_MS, forecastList, isWorse, leftOutList } from "./forecasts.js";
import { removePlaces } from "./taught.js";

const TEACHABLE = ["collision", "contact"];

function costOf({ title, allows, force_n }) {
  const text = `${capital(title)}. ${allows} A push like the taught one takes up to that much more to stop the arm there.`;
  return paragraph("", element("strong", {}, `Cost: ${amount(force_n, "N")}. `), text);
}

function realStops({ forecasts, left_out }) {
  const changed = forecasts.filter((one) => one.fate !== "stays" || one.delay_s);
  if (!forecasts.length) return paragraph("warning", "No stop that is marked real has a recording, so there is nothing to check this against.");
  const summary = `Of ${counted(forecasts.length, "stop")} marked real, ${changed.length || "none"} would change.`;
  return [paragraph(changed.some(isWorse) ? "warning" : "", summary), ...forecastList(forecasts), leftOutList(left_out, "real stop")];
}

const allowances = (places) => places.map((place) => `${amount(place.force_n, "N")} at ${placeTitle(place).replace(" at ", ", near ")}`).join(", and ");

// What is taught is read from the calibration in force, and not remembered here. So it is right after
// a reload, after a lost answer, in another tab, and whatever has been taught or removed since.
export class Teaching {
  constructor(parent, id) {
    Object.assign(this, { parent, id, event: null, inForce: null, places: [], proposal: null, isBusy: false, hasRead: false, reads: 0 });
    this.heading = element("h3");
    this.standing = element("div", { role: "status", className: "stack" });
    this.result = element("div", { className: "stack" });
    this.answer = element("div", { role: "status" });
    this.starter = button("Teach it away…", () => this.workOut());
    this.applier = button("Apply", () => this.apply(), "primary");
    this.remover = button("Remove the allowance…", () => this.remove());
    parent.replaceChildren(
      this.heading,
      this.standing,
      this.result,
      element("div", { className: "row" }, this.starter, this.applier, this.remover),
      this.answer,
    );
    this.arrange();
  }

  show(event) {
    this.event = event;
    this.arrange();
  }

  async refresh() {
    const turn = ++this.reads;
    const { checksum, places } = await read(`events/${this.id}/taught`);
    if (turn !== this.reads) return;
    // A cost or a refusal was for the calibration that was in force then.
    if (checksum !== this.inForce && !this.isBusy) fill(this.answer);
    Object.assign(this, { inForce: checksum, places, hasRead: true });
    this.arrange();
  }

  // A real stop calls into question each allowance where it happened, whichever stop that came from.
  get removable() {
    return this.places.filter(({ is_its_own }) => is_its_own || this.event?.verdict === "real");
  }

  arrange() {
    const { verdict, cause, has_recording } = this.event ?? {};
    const places = TEACHABLE.includes(cause) ? this.removable : [];
    const isTeachable = verdict === "false" && TEACHABLE.includes(cause) && has_recording && this.hasRead && !places.length;
    if (!isTeachable || this.proposal?.replaces !== this.inForce) this.proposal = null;
    this.parent.hidden = !isTeachable && !places.length;
    this.result.hidden = !this.proposal;
    this.starter.hidden = this.applier.hidden = !isTeachable;
    this.remover.hidden = !places.length;
    this.starter.disabled = this.remover.disabled = this.isBusy;
    this.applier.disabled = this.isBusy || !this.proposal;
    fill(this.heading, verdict === "false" ? "A false stop" : "A taught allowance");
    fill(this.standing, this.standingText(verdict, places));
  }

  standingText(verdict, places) {
    if (!places.length) {
      const before = "Teaching allows for this force at this one place in the cycle. You see its cost before anything changes.";
      return paragraph("", this.proposal ? "Nothing has changed yet. A live arm must be stopped before you apply it." : before);
    }
    if (verdict !== "real") return paragraph("", `It is taught away, by allowing ${allowances(places)}.`);
    const why = places.some(({ is_its_own }) => is_its_own) ? "it is still taught away" : "another stop was taught away at the same place";
    return paragraph("danger", `This stop is marked real, but ${why}. The calibration allows ${allowances(places)}.`);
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
    return this.busyWith("Replaying this stop and those marked real…", async () => {
      const proposal = await send("POST", `events/${this.id}/teach`, { timeout: REPLAYS_MS });
      const { places, warnings, replaces } = proposal;
      const added = places.map(({ name, force_n }) => ({ name: `new ${name}`, force_n }));
      const forces = await calibrationChanges(replaces, (old) => ({ ...old, places: added.concat(old.places) }));
      fill(this.result, places.map(costOf), forces, warnings.map((text) => paragraph("warning", text)), realStops(proposal));
      Object.assign(this, { proposal, inForce: replaces });
    }, explain);
  }

  apply() {
    const { replaces, calibration: text } = this.proposal;
    return this.busyWith(CHECKING, () => request("PUT", `calibration?replaces=${replaces}&event=${this.id}`, { text, timeout: TAKING_UP_MS }), outcomeOf);
  }

  remove() {
    return this.busyWith("", () => removePlaces(this.removable, this.inForce, this.id), outcomeOf);
  }
}
