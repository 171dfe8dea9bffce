// The list of events, the page of one event, and the audit trail.
import { $, element, setText, span, when, words } from "./dom.js";
import { JointPlots } from "./plots.js";
import { explain, read, request } from "./service.js";

const PAGE = 6;
const RECENT_ACTIONS = 6;

let joints = [];
let before = null;
let opened = null;
let plots = null;

export const kindTag = (event) => span(event.kind === "contact" ? "tag" : "tag stops", words(event.kind));

export function setUpEvents(robot) {
  joints = robot.joints;
  const turnTo = (page) => {
    before = page;
    refreshList().catch(() => {});
  };
  $("kind").onchange = $("newest").onclick = () => turnTo(null);
  $("older").onclick = () => turnTo($("older").value);
  $("event").onclose = () => (opened = null);
  $("judge").onsubmit = judge;
  $("download").onclick = download;
}

export async function refreshEvents() {
  const [named] = (await read("events?kind=payload_change&limit=1")).events;
  $("adopt").dataset.offered = named?.end_s === null;
  await Promise.all([refreshList(), refreshAudit()]);
  if (opened) await show(await read(`events/${opened.id}`));
}

async function refreshList() {
  const query = new URLSearchParams({ limit: PAGE });
  if (before) query.set("before", before);
  if ($("kind").value) query.set("kind", $("kind").value);
  const page = await read(`events?${query}`);
  const items = page.events.map((event) =>
    element("li", {},
      element("button", { onclick: () => open(event) },
        kindTag(event),
        span("quiet", ` ${when(event.time)} `),
        event.verdict && span("tag", `marked ${event.verdict}`),
        element("div", {}, event.message),
        element("div", { className: "quiet" }, event.note))));
  $("events").replaceChildren(...(items.length ? items : [element("li", { className: "quiet" }, "None.")]));
  $("newest").hidden = !before;
  $("older").hidden = page.next === null;
  $("older").value = page.next;
}

function differences(before, after, path = []) {
  if (after && typeof after === "object" && !Array.isArray(after)) {
    return Object.keys(after).flatMap((key) => differences(before?.[key], after[key], [...path, key]));
  }
  const text = (value) => JSON.stringify(value ?? null, (_, v) => (typeof v === "number" ? +v.toFixed(3) : v));
  const name = path.filter((key, depth) => depth || key !== "joints").join(" ");
  return text(before) === text(after) ? [] : [`${name} ${text(before)} → ${text(after)}`];
}

async function refreshAudit() {
  const { actions } = await read(`audit?limit=${RECENT_ACTIONS}`);
  $("audit").replaceChildren(...actions.map((action) =>
    element("li", {},
      element("strong", {}, words(action.kind)),
      span("quiet", ` ${when(action.time)}, by ${action.who}`),
      element("div", {}, action.refusal ? `Refused. ${action.refusal}` : differences(action.before, action.after).join("; ")))));
}

function open(event) {
  plots?.destroy();
  plots = null;
  opened = { id: event.id, plotted: false };
  $("note").value = event.note;
  setText("event-answer", "");
  $("event").showModal();
  show(event).catch((error) => setText("event-answer", explain(error)));
}

async function show(event) {
  const mine = opened;
  if (mine?.id !== event.id) return;
  $("event-title").replaceChildren(kindTag(event), ` ${when(event.time)}`);
  setText("event-message", event.message);
  setText("event-facts", [
    `Cause: ${words(event.cause)}.`,
    event.end_s === null ? "It was not seen to end." : `It lasted ${(event.end_s - event.start_s).toFixed(2)} s.`,
    event.link && `Link: ${event.on_tool ? "the tool" : event.link}.`,
    event.peak_force_n !== null && `Peak force, as if on the tool: ${event.peak_force_n.toFixed(0)} N.`,
    event.halt_s !== null && `The arm halted in ${(1000 * event.halt_s).toFixed(0)} ms.`,
    event.verdict && `Marked ${event.verdict}.`,
  ].filter(Boolean).join(" "));
  $("download").disabled = !event.has_recording;
  if (mine.plotted) return;
  $("event-plots").replaceChildren(event.has_recording ? "Loading the plot…"
    : "There is no recording. It comes a few seconds after the event, and old ones make way for new.");
  if (!(mine.plotted = event.has_recording)) return;
  const { points } = await read(`events/${event.id}/plot`);
  if (opened !== mine) return;
  plots = new JointPlots($("event-plots"), joints, { marked: true, first: event.joint });
  plots.draw(points);
}

async function judge(submit) {
  submit.preventDefault();
  const body = { verdict: submit.submitter.value || null, note: $("note").value };
  try {
    await show(await (await request("PUT", `events/${opened.id}/verdict`, { body })).json());
    setText("event-answer", "Saved.");
  } catch (error) {
    setText("event-answer", explain(error));
  }
}

// A plain link could not carry the token.
async function download() {
  try {
    const name = `event-${opened.id}.mcap`;
    const href = URL.createObjectURL(await (await request("GET", `events/${opened.id}/recording`)).blob());
    element("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    setText("event-answer", explain(error));
  }
}
