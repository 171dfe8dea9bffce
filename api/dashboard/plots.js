// For each joint: the residual within its threshold, and the predicted and the measured torque.
import { element, span } from "./dom.js";

const HEIGHT = 74;
const TIME_AXIS = 24;
const AXIS = { stroke: "#556472", font: "11px system-ui", grid: { stroke: "#0000000f", width: 1 } };
const line = (stroke, more) => ({ stroke, width: 1.5, points: { show: false }, ...more });
const allowed = line("#7c9ab3", { width: 1, fill: "#cfdde9aa", fillTo: 0 });

function markZero(plot) {
  const { ctx, bbox } = plot;
  ctx.fillStyle = "#b3140e";
  ctx.fillRect(plot.valToPos(0, "x", true), bbox.top, devicePixelRatio, bbox.height);
}

function makePlot(parent, series, range, { timeAxis, span, marked }) {
  const seconds = (_, ticks) => ticks.map((tick) => `${tick} s`);
  const options = {
    width: 300,
    height: HEIGHT + (timeAxis ? TIME_AXIS : 0),
    padding: [6, 12, timeAxis ? 0 : 6, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: { x: { time: false, range: (_, low, high) => span ?? [low, high] }, y: { range } },
    axes: [
      { ...AXIS, size: timeAxis ? TIME_AXIS : 0, ticks: { show: false }, values: timeAxis ? seconds : () => [] },
      { ...AXIS, size: 40, space: 20, ticks: { show: false } },
    ],
    series: [{}, ...series],
    hooks: { draw: marked ? [markZero] : [] },
  };
  return new uPlot(options, [[], ...series.map(() => [])], parent);
}

const symmetric = (_, low, high) => {
  const most = 1.1 * Math.max(-low, high, 0.1);
  return [-most, most];
};
const roomy = (_, low, high) => {
  const margin = Math.max(0.05 * (high - low), 0.5);
  return [low - margin, high + margin];
};

export class JointPlots {
  // `span` fixes the time axis. With `marked`, a line shows time zero.
  constructor(parent, joints, { span: timeSpan, marked, first } = {}) {
    const order = joints.map((_, j) => j).sort((a, b) => (joints[b].name === first) - (joints[a].name === first));
    const key = (name) => span(`key ${name}`, name);
    parent.replaceChildren(
      element("div", { className: "joint quiet" },
        element("div", {}, key("residual"), key("allowed")),
        element("div", {}, key("measured"), key("predicted"))),
    );
    this.rows = order.map((j, place) => {
      const [left, right] = [element("div"), element("div")];
      const name = element("div", { className: "name" }, joints[j].name, span("quiet", ` ${joints[j].unit}`));
      parent.append(element("div", { className: "joint" }, name, left, right));
      const how = { timeAxis: place === order.length - 1 || (marked && !place), span: timeSpan, marked };
      return {
        j,
        residual: makePlot(left, [allowed, allowed, line("#1f5f99")], symmetric, how),
        torque: makePlot(right, [line("#8a97a3"), line("#b35400", { dash: [5, 3] })], roomy, how),
      };
    });
    const holder = element("div");
    parent.append(element("div", { className: "joint" },
      element("div", { className: "name" }, "force on the tool", span("quiet", " N", ...["x", "y", "z"].map(key), ", with gaps where the pose hides it"), holder)));
    const axes = [line("#b3140e"), line("#14683a", { dash: [5, 3] }), line("#1f5f99", { dash: [2, 2] })];
    this.force = makePlot(holder, axes, roomy, { timeAxis: true, span: timeSpan, marked });
    this.resizer = new ResizeObserver(() => {
      for (const plot of this.plots) {
        plot.setSize({ width: plot.root.parentNode.clientWidth, height: plot.height });
      }
    });
    this.resizer.observe(parent);
  }

  get plots() {
    return [this.force, ...this.rows.flatMap((row) => [row.residual, row.torque])];
  }

  // A point with only a time is a gap.
  draw(points, zero = 0) {
    const times = points.map((point) => point.t - zero);
    this.force.setData([times, ...[0, 1, 2].map((k) => points.map((point) => point.wrench?.[k] ?? null))]);
    for (const { j, residual, torque } of this.rows) {
      const column = (name, sign = 1) => points.map((point) => (point[name] ? sign * point[name][j] : null));
      residual.setData([times, column("threshold"), column("threshold", -1), column("residual")]);
      torque.setData([times, column("measured"), column("predicted")]);
    }
  }

  destroy() {
    this.resizer.disconnect();
    for (const plot of this.plots) plot.destroy();
  }
}
