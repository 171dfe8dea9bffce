import { setUpCommands, showLost, showStatus } from "./banner.js";
import { $, setText } from "./dom.js";
import { refreshEvents, setUpEvents } from "./events.js";
import { JointPlots } from "./plots.js";
import { follow, request, setUpSignIn } from "./service.js";
import { refreshThresholds, setUpThresholds } from "./thresholds.js";

const SHOWN_S = 10;
const GAP_S = 0.3;

let known = null;
let plots = null;
let points = [];
let now = 0;
let frame = 0;
let changes = null;
let refreshing = false;

// The service may have come back for another arm.
async function onConnect(signal) {
  const text = await (await request("GET", "robot", { signal })).text();
  points = [];
  changes = null;
  if (text === known) return;
  const robot = JSON.parse((known = text));
  setText("robot", robot.name);
  for (const setUp of [setUpCommands, setUpEvents, setUpThresholds]) setUp(robot);
  plots?.destroy();
  plots = new JointPlots($("live-plots"), robot.joints, { span: [-SHOWN_S, 0] });
}

function onSnapshot(snapshot) {
  showStatus(snapshot.status);
  $("adopt").hidden = !(snapshot.status.state === "stopped" && $("adopt").dataset.offered === "true");
  now = snapshot.t;
  for (const point of snapshot.points) {
    if (point.t - points.at(-1)?.t > GAP_S) points.push({ t: point.t - GAP_S / 2 });
    points.push(point);
  }
  points = points.filter((point) => point.t > now - SHOWN_S);
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(() => plots.draw(points, now));
  if (snapshot.changes !== changes && !refreshing) refresh(snapshot.changes);
}

async function refresh(upTo) {
  refreshing = true;
  const results = await Promise.allSettled([refreshEvents(), refreshThresholds()]);
  if (results.every((result) => result.status === "fulfilled")) changes = upTo;
  refreshing = false;
}

setUpSignIn();
follow({ onConnect, onSnapshot, onLost: showLost });
