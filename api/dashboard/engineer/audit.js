// The audit trail: who did what, and what ended by itself.
import { $, paragraph, table } from "../dom.js";
import { capital, when, words } from "../format.js";
import { Pager } from "./pager.js";
import { eventLink } from "./tags.js";

const HEADINGS = ["Time", "What", "Event", "By", "Outcome"];
const KINDS = { verdict: "Mark", manual_stop: "Stop", recover: "Recovery" };
const NAMES = {
  peak_nm: "peak limit",
  continuous_nm: "RMS limit",
  force_n: "force limit (N)",
  mass_kg: "mass (kg)",
  centre_m: "centre (m)",
  verdict: "mark",
};

let pager;

function valueText(value) {
  if (Array.isArray(value)) return `(${value.map(valueText).join(", ")})`;
  if (typeof value === "boolean") return value ? "yes" : "no";
  // What someone has typed is shown whole, and what was measured is rounded.
  if (typeof value === "number") return String(String(value).length > 10 ? +value.toFixed(3) : value);
  return value || "none";
}

function differences(before, after, names = []) {
  if (after && typeof after === "object" && !Array.isArray(after)) {
    const named = (key) => (key === "joints" && !names.length ? [] : [...names, Object.hasOwn(NAMES, key) ? NAMES[key] : key]);
    return Object.keys(after).flatMap((key) => differences(before?.[key], after[key], named(key)));
  }
  const [old, fresh] = [before, after].map(valueText);
  return old === fresh ? [] : [`${names.join(" ")}: ${old} → ${fresh}`];
}

// A recovery that is asked for with no time ends the one that runs.
function reasonOf({ kind, reason, refusal, seconds, before }) {
  return reason ?? (kind === "recover" && !refusal && !seconds && before.permit && "It was ended on request.");
}

function outcomeOf(action) {
  const { refusal, seconds, before, after } = action;
  if (refusal) return paragraph("problem", `Refused. ${refusal}`);
  const lines = [reasonOf(action), ...differences(before, after), seconds && `for ${seconds} s`].filter(Boolean);
  return lines.length ? lines.map((line) => paragraph("", line)) : "Nothing changed.";
}

function cellsOf(action) {
  const name = KINDS[action.kind] ?? capital(words(action.kind));
  const hasEnded = reasonOf(action) && action.kind !== "reset";
  return [when(action.time), hasEnded ? `${name} ended` : name, action.event && eventLink(action.event), action.who, outcomeOf(action)];
}

export const auditView = {
  setUp() {
    pager = new Pager("audit", "actions", $("audit-filters"), $("audit"), (rows) => table(HEADINGS, rows.map(cellsOf)));
  },

  refresh: () => pager.refresh(),
};
