// What the replays of a preview or of teaching have found.
import { element, item, paragraph, span } from "../dom.js";
import { counted, millis, when } from "../format.js";
import { eventLink, kindTag, markTag } from "./tags.js";

// The first replay may have to compile the monitor.
export const REPLAYS_MS = 330_000;
// A longer list is folded away.
const UNFOLDED = 3;
const MAY_COME_LATE = "A stop that vanishes may in truth only come late. The recorded arm did stop, so a force that would have gone on rising is not in the recording. A stop that has been taught away vanishes too.";

function fateOf({ fate, delay_s, reason }) {
  if (fate === "unknown") return reason;
  if (fate === "appears") return "would now stop the arm";
  if (fate === "vanishes") return "would vanish, or come late";
  return delay_s ? `would come ${millis(Math.abs(delay_s))} ${delay_s > 0 ? "later" : "earlier"}` : "would come at the same moment";
}

export const isWorse = ({ fate, delay_s }) => fate === "vanishes" || delay_s > 0;

const eventItem = (event, text, className = "") =>
  item(eventLink(event.id), " ", kindTag(event), span("quiet", ` ${when(event.time)} `), markTag(event), " ", span(className, text));

export function forecastList(forecasts) {
  const entry = (one) => eventItem(one.event, fateOf(one), isWorse(one) && one.event.verdict === "real" ? "problem" : "");
  return [
    forecasts.length > 0 && element("ul", { className: "lines" }, forecasts.map(entry)),
    forecasts.some(({ fate }) => fate === "vanishes") && paragraph("warning", MAY_COME_LATE),
  ];
}

export function newStopList(stops) {
  if (!stops.length) return null;
  return element("details", { open: stops.length <= UNFOLDED },
    element("summary", { className: "problem" }, `${counted(stops.length, "recording")} would have a stop with nothing touching the arm`),
    element("ul", { className: "lines" }, stops.map(({ near, message }) => eventItem(near, message))));
}

export function leftOutList({ count, newest }, noun) {
  if (!count) return null;
  const why = (event) => (event.has_recording ? "is older than those that were replayed" : "has no recording");
  return element("details", { open: count <= UNFOLDED },
    element("summary", {}, `Left out: ${counted(count, noun)}`),
    element("ul", { className: "lines" },
      newest.map((event) => eventItem(event, why(event))),
      count > newest.length && item(`and ${count - newest.length} older`)));
}
