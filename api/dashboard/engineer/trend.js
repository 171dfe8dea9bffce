// What has changed since calibration: the warnings, the trend over weeks, and the sensors' zeros.
import { command, takeUp } from "../commands.js";
import { ask } from "../dialogs.js";
import { $, button, element, fill, item, paragraph, span, table } from "../dom.js";
import { amount, counted, when } from "../format.js";
import { explain, read } from "../service.js";
import { AXIS, COLOURS, followWidth } from "./charts.js";

const HEIGHT = 220;
const DAY_S = 86400;
const SPANS = { "2 weeks": 14, "8 weeks": 56, "1 year": 365 };
const JOINT_COLOURS = [...Object.values(COLOURS), "#7a3e9d", "#00808a"];

const plots = {};
let units = {};
let zeros;
let days = SPANS["8 weeks"];
let range = [0, 1];
// The times from which another calibration was in force.
let calibrated = [];

const noon = (day) => Date.parse(`${day}T12:00`) / 1000;
const inPercent = (share) => (share == null ? null : 100 * share);
const line = (label, stroke, unit, more) => ({
  label, stroke, width: 2, spanGaps: true, points: { show: true, size: 6, fill: stroke }, value: (_, value) => amount(value, unit) ?? "–", ...more,
});

function markCalibrations(plot) {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.beginPath();
  ctx.setLineDash([6, 6]);
  [ctx.strokeStyle, ctx.lineWidth] = [COLOURS.grey, 1];
  for (const x of calibrated.map((at) => plot.valToPos(at, "x", true))) {
    ctx.moveTo(x, bbox.top);
    ctx.lineTo(x, bbox.top + bbox.height);
  }
  ctx.stroke();
  ctx.restore();
}

// The axis spans at least from `low` to `high`, so that noise does not look like a trend.
function makePlot(name, unit, [low, high], series) {
  const date = (at) => new Date(1000 * at).toLocaleDateString([], { month: "short", day: "numeric" });
  const parent = $(`trend-${name}`);
  plots[name]?.destroy();
  plots[name] = new uPlot({
    width: parent.clientWidth || 300,
    height: HEIGHT,
    cursor: { y: false, drag: { x: false } },
    hooks: { draw: [markCalibrations] },
    scales: { x: { range: () => range }, y: { range: (_, least, most) => [Math.min(low, 1.1 * least), Math.max(high, 1.1 * most)] } },
    axes: [
      { ...AXIS, size: 28, space: 70, values: (_, ticks) => ticks.map(date) },
      { ...AXIS, size: 60, values: (_, ticks) => ticks.map((value) => `${value} ${unit}`) },
    ],
    series: [{ label: "on", value: (_, at) => (at === null ? "–" : date(at)) }, ...series],
  }, [[], ...series.map(() => [])], parent);
}

async function acceptHalts() {
  const text = "Do this only if the stop was changed on purpose, and its clamping force has been assessed again. Later halts are compared with the last two.";
  if (await ask("Accept the longer halts?", "Accept", paragraph("", text))) await command("Accept", "POST", "trend/halts/accept");
}

function showTrend({ days: rows, halts }) {
  const times = rows.map((row, k) => noon(row.day) + k);
  range = [Date.now() / 1000 - days * DAY_S, Date.now() / 1000 + DAY_S];
  calibrated = times.filter((_, k) => k > 0 && rows[k].fit !== rows[k - 1].fit);
  plots.friction.setData([times, ...Object.keys(units).map((name) => rows.map((row) => inPercent(row.friction[name])))]);
  plots.margin.setData([times, rows.map((row) => inPercent(row.nearness)), rows.map((row) => inPercent(row.new_motion))]);
  plots.halts.setData([halts.map(({ time }) => Date.parse(time) / 1000), halts.map(({ halt_s }) => 1000 * halt_s)]);
  fill($("trend-note"), rows.length
    ? calibrated.length > 0 && "A dashed line marks a new calibration."
    : "There is no trend in this time. A calibrated arm adds to it with each quarter of an hour of work.");
}

async function zero() {
  const { joints, calibration_checksum: checksum } = zeros;
  const cells = (one) => [one.joint, ...[one.zeroed_nm, one.zeroed_nm + one.offset_nm].map((nm) => amount(nm, units[one.joint], 2))];
  const agreed = await ask("Zero the sensors?", "Zero",
    paragraph("warning", "Make sure that nothing touches the arm. A live arm must be stopped. The audit trail will name you."),
    table(["Joint", "Old", "New"], joints.filter((one) => one.offset_nm).map(cells)));
  if (agreed) await takeUp("Zero", "POST", `zeros?replaces=${checksum}`);
}

function showZeros() {
  const { joints, refusal } = zeros;
  const cells = (one) => [one.joint, ...[one.offset_nm, one.zeroed_nm, one.most_nm].map((nm) => amount(nm, units[one.joint], 2))];
  const shown = joints.filter((one) => one.offset_nm || one.zeroed_nm);
  $("zero").disabled = Boolean(refusal);
  fill($("zeros"), refusal && paragraph("quiet", refusal), shown.length > 0 && table(["Joint", "Off by", "Zeroed so far", "At most"], shown.map(cells)));
}

function showSpans() {
  fill($("trend-spans"), Object.entries(SPANS).map(([name, count]) => {
    const chooser = button(name, () => ((days = count), showSpans(), trendView.refresh()));
    chooser.setAttribute("aria-pressed", count === days);
    return chooser;
  }));
}

export const trendView = {
  setUp() {
    const section = (title, id) => element("section", {}, element("h2", {}, title), element("div", { id }));
    fill($("trend-view"),
      element("section", {}, element("h2", {}, "Warnings"), element("ul", { id: "trend-warnings", className: "lines" })),
      element("section", {},
        element("div", { className: "row" }, element("h2", { className: "spread" }, "Sensor zeros"), Object.assign(button("Zero…", zero), { id: "zero", disabled: true })),
        element("div", { id: "zeros", className: "stack" })),
      element("section", {}, element("div", { id: "trend-spans", className: "row" }), element("p", { id: "trend-note", className: "quiet" })),
      section("Friction against calibration, at the same warmth", "trend-friction"),
      section("Margin and unseen motion", "trend-margin"),
      section("Time to halt", "trend-halts"));
    showSpans();
    makePlot("margin", "%", [0, 100], [line("nearness, worst place", COLOURS.orange, "%"), line("unseen motion", COLOURS.blue, "%")]);
    makePlot("halts", "ms", [0, 100], [line("halt", COLOURS.red, "ms", { paths: () => null })]);
    for (const name of ["friction", "margin", "halts"]) followWidth($(`trend-${name}`), (width) => plots[name]?.setSize({ width, height: HEIGHT }));
  },

  setRobot({ joints }) {
    units = Object.fromEntries(joints.map(({ name, unit }) => [name, unit]));
    makePlot("friction", "%", [-20, 30], joints.map(({ name }, j) => line(name, JOINT_COLOURS[j % JOINT_COLOURS.length], "%")));
  },

  show({ status: { warnings } }) {
    const entry = ({ code, message, time }) =>
      item(element("div", { className: "row" }, paragraph("warning spread", message, span("quiet", ` Since ${when(time, "short")}.`)), code === "slow_halt" && button("Accept the longer halts…", acceptHalts)));
    fill($("trend-warnings"), warnings.length ? warnings.map(entry) : item(span("quiet", "There is none.")));
  },

  showLost: () => fill($("trend-warnings"), item(span("quiet", "They are not known now."))),

  async refresh() {
    const [trend, measured] = await Promise.allSettled([read(`trend?days=${days}`), read("zeros")]);
    if (trend.value) showTrend(trend.value);
    else fill($("trend-note"), `The trend is not up to date. ${explain(trend.reason)}`);
    zeros = measured.value ?? { joints: [], refusal: explain(measured.reason) };
    showZeros();
  },
};

// Every other view has the first warning, and sends on for the rest.
export const earlyWarning = {
  show({ status: { warnings } }) {
    $("early-warning").hidden = !warnings.length || !$("trend-view").hidden;
    fill($("early-warning"),
      span("spread", warnings[0]?.message, warnings.length > 1 && ` (${counted(warnings.length - 1, "more warning")})`),
      button("Show the trend", () => (location.hash = "trend")));
  },

  showLost: () => ($("early-warning").hidden = true),
};
