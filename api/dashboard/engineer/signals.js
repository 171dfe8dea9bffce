// The live signals of the last seconds, and the figures of the watcher's health.
import { $, button, facts, fill } from "../dom.js";
import { amount, millis, percent } from "../format.js";
import { Charts } from "./charts.js";

const SHOWN_S = 10;
const GAP_S = 0.3;

let charts = null;
let points = [];
let isPaused = false;

const pauser = button("Pause", () => pause(!isPaused), "small steady");

function pause(wanted) {
  isPaused = wanted;
  fill(pauser, isPaused ? "Go live" : "Pause");
  if (!isPaused) charts.zoomTo(-SHOWN_S, 0);
}

function forceText({ force_n, force_sigma_n }) {
  if (force_n.every((force) => force === null)) return null;
  const axes = force_n.map((force) => amount(force, "") ?? "?").join(", ");
  return `${axes} ± ${amount(2 * Math.max(...force_sigma_n), "N")}`;
}

function frictionText({ shares }) {
  const [joint, share] = Object.entries(shares).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]))[0];
  return Math.abs(share) < 0.01 ? "none" : `${percent(share)}, ${joint}`;
}

function showFigures(status) {
  const { wrench, payload, friction_adaptation: friction, data_age_s: age } = status;
  const figures = [
    ["Nearness to a stop", percent(status.nearness)],
    ["Stopping force", amount(status.stopping_force_n, "N")],
    ["Force x, y, z", wrench && forceText(wrench)],
    ["Load held", payload && amount(payload.mass_kg + status.held_kg, "kg", 2)],
    ["Station", status.station?.name ?? "none"],
    ["Samples", amount(status.sample_rate_hz, "Hz")],
    ["Data age", age < 1 ? millis(age) : amount(age, "s")],
    ["Friction change", friction && frictionText(friction)],
    ["Configuration", status.checksum],
  ];
  fill($("figures"), facts(figures.map(([name, value]) => [name, value ?? "–"])));
}

export const signalsView = {
  setRobot(robot) {
    charts?.destroy();
    points = points.filter((point) => point.share?.length === robot.joints.length);
    charts = new Charts($("live-charts"), robot.joints, { ceiling: robot.ceiling_n, whole: [-SHOWN_S, 0], onZoom: () => pause(true), controls: [pauser] });
    pause(false);
  },

  show({ status, t, points: fresh }) {
    for (const point of fresh) {
      if (point.t - points.at(-1)?.t > GAP_S) points.push({ t: point.t - GAP_S / 2 });
      points.push(point);
    }
    points = points.filter((point) => point.t > t - SHOWN_S && point.t <= t);
    if ($("signals-view").hidden || document.hidden) return;
    showFigures(status);
    if (!isPaused) charts.draw([...points], t);
  },
};
