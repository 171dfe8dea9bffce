// Joins the parts of the page. Each part has some of these methods:
//
//   setUp()           once, at the start
//   setRobot(robot)   with /v1/robot, before the first snapshot and whenever it changes
//   show(snapshot)    with each answer of /v1/live
//   showLost(reason)  while there is none
//   refresh()         to read its own data again, while it is in view and that may have changed
import { bar } from "./bar.js";
import { answer } from "./commands.js";
import { demo } from "./demo.js";
import { $ } from "./dom.js";
import { auditView } from "./engineer/audit.js";
import { calibrationCard } from "./engineer/calibration.js";
import { eventDialog } from "./engineer/event.js";
import { eventsView } from "./engineer/events.js";
import { learningCard } from "./engineer/learning.js";
import { limitsCard } from "./engineer/limits.js";
import { profilesCard } from "./engineer/profiles.js";
import { shiftView } from "./engineer/shift.js";
import { signalsView } from "./engineer/signals.js";
import { taughtCard } from "./engineer/taught.js";
import { earlyWarning, trendView } from "./engineer/trend.js";
import { follow } from "./live.js";
import { actions } from "./operator/actions.js";
import { stoppingForce } from "./operator/stopping_force.js";
import { operatorView } from "./operator/view.js";
import { checkSignIn, session } from "./session.js";

// Close calls and the hours watched change without an event.
const REFRESH_S = 5;
const VIEWS = {
  operator: [actions, operatorView, stoppingForce],
  signals: [signalsView],
  events: [eventsView],
  shift: [shiftView],
  trend: [trendView],
  limits: [limitsCard, profilesCard, taughtCard, calibrationCard, learningCard],
  audit: [auditView],
};
// The bar comes first, so that no other part's trouble keeps the state from being shown.
const PARTS = [bar, answer, session, demo, earlyWarning, ...Object.values(VIEWS).flat(), eventDialog];

let view = "operator";
// The newest snapshot, or null without contact.
let latest = null;
let [refreshedFor, isRefreshing] = [null, false];

const tell = (parts, method, ...given) => parts.map((part) => part[method]?.(...given));

function showView() {
  const name = location.hash.slice(1);
  if (!Object.hasOwn(VIEWS, name) && name) return;
  view = name || "operator";
  for (const one of Object.keys(VIEWS)) $(`${one}-view`).hidden = one !== view;
  $("engineer-tabs").hidden = view === "operator";
  for (const link of document.querySelectorAll("nav a")) {
    const isCurrent = link.id === "to-engineer" ? view !== "operator" : link.hash === `#${view}`;
    link.setAttribute("aria-current", isCurrent);
  }
  if (view !== "operator") $("to-engineer").hash = view;
  // A view is not kept up while it is hidden, and must not come back with an old state.
  if (latest) tell(VIEWS[view], "show", { ...latest, points: [] });
}

async function refresh({ changes, status, t }) {
  const occasion = [view, changes, status.checksum, Math.floor(t / REFRESH_S)].join();
  if (occasion === refreshedFor || isRefreshing || document.hidden) return;
  [refreshedFor, isRefreshing] = [occasion, true];
  await Promise.allSettled(tell([...VIEWS[view], eventDialog], "refresh"));
  isRefreshing = false;
}

tell(PARTS, "setUp");
window.addEventListener("hashchange", showView);
showView();
follow({
  onRobot: (robot) => tell(PARTS, "setRobot", robot),
  onSnapshot(snapshot) {
    // The service may have come back with another token.
    if (!latest) checkSignIn();
    latest = snapshot;
    tell(PARTS, "show", snapshot);
    refresh(snapshot);
  },
  onLost(reason) {
    refreshedFor = latest = null;
    tell(PARTS, "showLost", reason);
  },
});
