// Plots of one joint, the force on the tool and the stopping force, with one zoom and one cursor.
import { button, element, span } from "../dom.js";
import { amount, percent } from "../format.js";

const HEIGHT = 250;
const SHORTEST_S = 0.05;
export const COLOURS = { blue: "#1f5f99", grey: "#6b7885", orange: "#b35400", red: "#b3140e", green: "#14683a" };
export const AXIS = { stroke: "#556472", font: "12px system-ui", grid: { stroke: "#00000012", width: 1 }, ticks: { show: false } };

// Calls back with the width that a plot in `parent` should have.
export function followWidth(parent, resize) {
  const observer = new ResizeObserver(() => parent.clientWidth && resize(parent.clientWidth));
  observer.observe(parent);
  return observer;
}

const curve = (label, stroke, of, more) => ({ label, stroke, of, width: 1.5, ...more });
const limit = (label, value) => curve(label, COLOURS.red, () => value, { dash: [8, 4], width: 2 });
const size = (wrench) => (wrench.slice(0, 3).every((f) => f === null) ? null : Math.hypot(...wrench.slice(0, 3)));

// Each plot has a title, a unit and curves. The one with the limit that `event` passed comes first.
function plotsOf(joint, j, event) {
  const own = event?.joint === joint.name && event.threshold_nm !== null;
  const band = { width: 1, fill: "#cfdde9aa", fillTo: 0 };
  const residual = {
    title: `${joint.name}: residual`,
    unit: joint.unit,
    curves: [
      curve("threshold", "#7c9ab3", (p) => p.threshold[j], band),
      curve("threshold", "#7c9ab3", (p) => -p.threshold[j], { ...band, class: "unlisted" }),
      curve("residual", COLOURS.blue, (p) => p.residual[j]),
    ],
  };
  const torque = {
    title: `${joint.name}: torque`,
    unit: joint.unit,
    curves: [
      curve("measured", COLOURS.grey, (p) => p.measured[j]),
      curve("predicted", COLOURS.orange, (p) => p.predicted[j], { dash: [5, 3] }),
    ],
  };
  const force = {
    title: "Force on the tool, along the base’s axes",
    unit: "N",
    curves: [
      curve("x", COLOURS.orange, (p) => p.wrench[0]),
      curve("y", COLOURS.green, (p) => p.wrench[1], { dash: [5, 3] }),
      curve("z", COLOURS.blue, (p) => p.wrench[2], { dash: [2, 2] }),
    ],
  };
  if (event?.threshold_n) {
    force.curves.push(curve("size", "#1b2733", (p) => size(p.wrench)), limit("limit that tripped", event.threshold_n));
    return [force, residual, torque];
  }
  if (own && event.kind === "torque_limit") {
    const name = `${event.cause === "peak_torque" ? "peak" : "RMS"} limit that tripped`;
    torque.curves.push(limit(name, Math.sign(event.measured_nm) * event.threshold_nm));
    return [torque, residual, force];
  }
  if (own && ["collision", "contact"].includes(event.cause)) {
    const sign = Math.sign(event.predicted_nm - event.measured_nm);
    residual.curves.push(limit("threshold that tripped", sign * event.threshold_nm));
  }
  return [residual, torque, force];
}

const stoppingPlot = (ceiling) => ({
  title: "Stopping force",
  unit: "N",
  // A moment with no lever on the joints must not flatten all the rest.
  range: (_, low, high) => [0, 1.08 * Math.min(high ?? ceiling, 3 * ceiling)],
  curves: [
    curve("stopping force", COLOURS.blue, (p) => p.stopping_force_n),
    curve("ceiling", COLOURS.grey, () => ceiling, { dash: [8, 4] }),
  ],
});

function markZero({ ctx, bbox, valToPos }) {
  const x = valToPos(0, "x", true);
  if (x < bbox.left || x > bbox.left + bbox.width) return;
  ctx.fillStyle = COLOURS.red;
  ctx.fillRect(x, bbox.top, devicePixelRatio, bbox.height);
}

function roomy(_, low, high) {
  const margin = Math.max(0.08 * (high - low), 0.3);
  return low === null ? [-1, 1] : [low - margin, high + margin];
}

export class Charts {
  // With an `event`, time 0 is its start. `whole` fixes the span of time, and `onZoom` hears of a zoom.
  // The stopping force is plotted if it has a `ceiling`.
  constructor(parent, joints, { ceiling, event = null, whole = null, onZoom = () => {}, controls = [] } = {}) {
    Object.assign(this, { joints, ceiling, event, fixedWhole: whole, onZoom, points: [], times: [], plots: [], zoomed: null });
    this.chips = joints.map((joint, j) => button([joint.name, span("quiet")], () => this.select(j), "chip"));
    this.holder = element("div", { className: "plots" });
    const zoomer = (text, action) => button(text, action, "small");
    this.spanText = span("quiet span");
    parent.replaceChildren(
      element("div", { className: "row chips" }, this.chips),
      element("div", { className: "row zooms" },
        controls,
        zoomer("Zoom in", () => this.zoomBy(0.5)),
        zoomer("Zoom out", () => this.zoomBy(2)),
        zoomer("Earlier", () => this.panBy(-0.5)),
        zoomer("Later", () => this.panBy(0.5)),
        this.spanText),
      this.holder,
    );
    this.observer = followWidth(this.holder, (width) => this.plots.forEach(({ plot }) => plot.setSize({ width, height: HEIGHT })));
    this.select(Math.max(joints.findIndex(({ name }) => name === event?.joint), 0));
  }

  get whole() {
    return this.fixedWhole ?? [this.times[0] ?? 0, this.times.at(-1) ?? 1];
  }

  get range() {
    return this.zoomed ?? this.whole;
  }

  select(j) {
    this.chips.forEach((chip, k) => chip.setAttribute("aria-pressed", k === j));
    for (const { plot } of this.plots) plot.destroy();
    const sync = { key: `${Math.random()}` };
    const wanted = [...plotsOf(this.joints[j], j, this.event), ...(this.ceiling ? [stoppingPlot(this.ceiling)] : [])];
    this.plots = wanted.map((one) => ({ ...one, plot: this.makePlot(one, sync) }));
    this.redraw();
  }

  makePlot({ title, unit, curves, range = roomy }, sync) {
    const reading = (name, digits) => (_, value) => amount(value, name, digits) ?? "–";
    const onSelect = (plot) => {
      const { left, width } = plot.select;
      if (width < 4) return;
      plot.setSelect({ width: 0, height: 0 }, false);
      this.zoomTo(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
    };
    const options = {
      title: `${title} (${unit})`,
      width: this.holder.clientWidth || 300,
      height: HEIGHT,
      cursor: { sync, y: false, drag: { setScale: false } },
      scales: { x: { time: false, range: () => this.range }, y: { range } },
      axes: [
        { ...AXIS, size: 28, space: 70, values: (_, ticks) => ticks.map((tick) => `${tick} s`) },
        { ...AXIS, size: 44, values: (_, ticks) => ticks.map(String) },
      ],
      series: [
        { label: "at", value: reading("s", 3) },
        ...curves.map((one) => ({ ...one, points: { show: false }, value: reading(unit, 2) })),
      ],
      hooks: { draw: this.event ? [markZero] : [], setSelect: [onSelect], setCursor: [(plot) => this.readOut(plot)] },
    };
    const plot = new uPlot(options, [[], ...curves.map(() => [])], this.holder);
    plot.over.addEventListener("dblclick", () => this.zoomTo(...this.whole));
    return plot;
  }

  // Without a cursor, the readout is of the event's start, or of the newest point.
  readOut(plot) {
    if (plot.cursor.idx != null || !this.times.length) return;
    const start = this.event ? this.times.findIndex((t) => t >= 0) : -1;
    plot.setLegend({ idx: start < 0 ? this.times.length - 1 : start });
  }

  zoomTo(from, to) {
    const [first, last] = this.whole;
    const width = Math.min(Math.max(to - from, SHORTEST_S), last - first);
    const start = Math.min(Math.max(from, first), last - width);
    this.zoomed = width < last - first - 1e-6 ? [start, start + width] : null;
    if (this.zoomed) this.onZoom();
    this.redraw();
  }

  zoomBy(factor) {
    const [from, to] = this.range;
    const centre = this.event && from < 0 && to > 0 ? 0 : (from + to) / 2;
    this.zoomTo(centre - (factor * (to - from)) / 2, centre + (factor * (to - from)) / 2);
  }

  panBy(share) {
    const [from, to] = this.range;
    this.zoomTo(from + share * (to - from), to + share * (to - from));
  }

  // A point with only a time is a gap.
  draw(points, zero = 0) {
    this.points = points;
    this.times = points.map((point) => point.t - zero);
    this.chips.forEach((chip, j) => {
      const peak = Math.max(0, ...points.map((point) => point.share?.[j] ?? 0));
      chip.lastChild.textContent = ` ${percent(peak)}`;
      chip.classList.toggle("reached", peak >= 1);
    });
    this.redraw();
  }

  redraw() {
    this.spanText.textContent = `${amount(this.range[0], "", 2)} to ${amount(this.range[1], "s", 2)}`;
    for (const { plot, curves } of this.plots) {
      plot.setData([this.times, ...curves.map(({ of }) => this.points.map((point) => (point.share ? of(point) : null)))]);
      queueMicrotask(() => this.readOut(plot));
    }
  }

  destroy() {
    this.observer.disconnect();
    for (const { plot } of this.plots) plot.destroy();
  }
}
