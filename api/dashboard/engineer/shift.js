// The run at a glance: its stops and close calls, over time and by place in the cycle.
import { ArmDrawing } from "../arm.js";
import { $, button, element, facts, fill, paragraph, span, table } from "../dom.js";
import { amount, percent, when } from "../format.js";
import { explain, read } from "../service.js";
import { AXIS, COLOURS, followWidth } from "./charts.js";
import { eventLink } from "./tags.js";

const HEIGHT = 220;
const SHOWN_PLACES = 12;
const SHOWN_STOPS = 6;

let drawing;
let timeline;
let shift = null;
let range = [0, 1];
// The tool's position names the chosen place, since the order of places changes.
let chosen = null;

const seconds = (time) => Date.parse(time) / 1000;
const watchedText = (hours) => (hours < 1 ? amount(60 * hours, "min") : amount(hours, "h", 1));
const placeName = ({ tool_m }) => tool_m.map((value) => amount(value, "", 2)).join(", ");

function makeTimeline() {
  const dots = (label, colour, size) => ({
    label,
    stroke: colour,
    paths: () => null,
    points: { show: true, size, fill: colour },
    value: (_, value) => amount(value, "%") ?? "",
  });
  const clock = (at) => new Date(1000 * at).toLocaleTimeString([], { timeStyle: range[1] - range[0] < 900 ? "medium" : "short" });
  const tick = (at) => (range[1] - range[0] > 2 * 86400 ? new Date(1000 * at).toLocaleDateString() : clock(at));
  const options = {
    width: 300,
    height: HEIGHT,
    cursor: { y: false, drag: { x: false } },
    scales: { x: { range: () => range }, y: { range: [40, 105] } },
    axes: [
      { ...AXIS, size: 28, space: 110, values: (_, ticks) => ticks.map(tick) },
      { ...AXIS, size: 52, values: (_, ticks) => ticks.map((value) => `${value} %`) },
    ],
    series: [
      { label: "at", value: (_, at) => (at === null ? "–" : when(1000 * at)) },
      dots("stop", COLOURS.red, 11),
      dots("stop marked false", COLOURS.grey, 11),
      dots("close call", COLOURS.orange, 7),
    ],
  };
  timeline = new uPlot(options, [[], [], [], []], $("timeline"));
  followWidth($("timeline"), (width) => timeline.setSize({ width, height: HEIGHT }));
}

function showTimeline({ began, stops, close_calls }) {
  const marks = [
    ...stops.map(({ time, verdict }) => [seconds(time), ...(verdict === "false" ? [null, 100] : [100, null]), null]),
    ...close_calls.map(({ time, nearness }) => [seconds(time), null, null, 100 * nearness]),
  ].sort((a, b) => a[0] - b[0]);
  range = [seconds(began), Math.max(seconds(shift.time), marks.at(-1)?.[0] ?? 0, seconds(began) + 60)];
  timeline.setData([0, 1, 2, 3].map((k) => marks.map((mark) => mark[k])));
}

function showReadiness(readiness) {
  $("readiness").hidden = !readiness;
  if (!readiness) return;
  const { ready, reason, watched_h, needed_h } = readiness;
  fill($("readiness"),
    element("h2", {}, "Shadow run ", span(ready ? "tag good" : "tag bad", ready ? "ready to go live" : "not ready to go live")),
    paragraph("", reason),
    element("progress", { max: needed_h, value: +watched_h.toFixed(3), ariaLabel: "Hours watched of those needed" }));
}

function showStoppingForce(forces) {
  $("shift-force").hidden = !forces;
  if (!forces) return;
  const { median, worst, tip_m, reason, warning } = forces;
  fill($("shift-force"),
    element("h2", {}, "Stopping force"),
    paragraph("", `Under the present calibration and thresholds it was ${amount(median, "N")} in the median. `,
      `Its worst was ${amount(worst, "N")}, with the tool at ${placeName({ tool_m: tip_m })} m${reason ? `, since ${reason}` : ""}.`),
    warning && paragraph("warning", warning));
}

function showPlaces() {
  const places = shift.places.slice(0, SHOWN_PLACES);
  const shown = places.find((place) => placeName(place) === chosen) ?? places[0];
  const cells = (place, index) => {
    const name = placeName(place);
    const chooser = button(name, () => ((chosen = name), showPlaces()), "chip");
    chooser.setAttribute("aria-pressed", place === shown);
    const links = shift.stops.filter((stop) => stop.place === index).slice(0, SHOWN_STOPS).map((stop) => eventLink(stop.event));
    return [[chooser, place.station && span("quiet", ` ${place.station}`)], String(place.stops), String(place.close_calls), percent(place.nearness), links];
  };
  const [more, nowhere] = [shift.places.length - places.length, shift.stops.filter(({ place }) => place === null).length];
  fill($("shift-places"),
    shown ? table(["Tool at x, y, z (m)", "Stops", "Close calls", "Closest", "Latest stops"], places.map(cells)) : paragraph("quiet", "There has been no stop and no close call."),
    more > 0 && paragraph("quiet", `Places with less to show: ${more}.`),
    nowhere > 0 && paragraph("quiet", `Stops at an unknown place: ${nowhere}.`));
  $("shift-arm").hidden = !shown;
  drawing.draw(shown?.q);
}

export const shiftView = {
  setUp: makeTimeline,

  setRobot(robot) {
    drawing = new ArmDrawing($("shift-arm"), robot);
  },

  async refresh() {
    try {
      shift = await read("shift");
    } catch (error) {
      return fill($("shift-problem"), `The summary is not up to date. ${explain(error)}`);
    }
    fill($("shift-problem"));
    fill($("shift-facts"), facts([
      ["Since", when(shift.began, "short")],
      ["Watched", watchedText(shift.watched_h)],
      [shift.shadow ? "Stops it would have made" : "Stops", String(shift.stop_count)],
      ["Marked false", String(shift.stops.filter(({ verdict }) => verdict === "false").length)],
      ["Close calls", String(shift.close_calls.length)],
    ]));
    showReadiness(shift.readiness);
    showStoppingForce(shift.stopping_force_n);
    showTimeline(shift);
    showPlaces();
  },
};
