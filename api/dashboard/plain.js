// The service's sentences also go to terminals and logs, where a file or a command helps. Whoever
// reads the page can reach neither, so they are put in the page's words here, as they come in.

// The fields that hold the service's own sentences. What a user has typed is in none of them.
const SENTENCES = ["detail", "message", "advice", "reason", "refusal", "trouble", "store_problem", "warning", "warnings", "at_once", "not_ready", "sentence", "objection"];
const FILES = { db: "the database", mcap: "the recording", part: "the recording", json: "the stored file", toml: "the settings" };
const PATH = new RegExp(String.raw`(?<=^|[\s(])(?:/[^:\n]*?|[^\s:]*/)?[^\s/:]+\.(${Object.keys(FILES).join("|")})\b`, "g");
const SETTING = / \([a-z_]+\.[a-z_]+\)/g;
const COMMAND = /`|(^|\s)--[a-z]/;
const REWORDED = [
  [/needs [a-z_]+\.[a-z_]+/, "needs a change of the settings"],
  [/[a-z_]+\.[a-z_]+ allows/, "the settings allow"],
  [/use `torquewatch reset --accept-clock`/, "press “Accept the clock”"],
  [/([Ss])tart `torquewatch run` again,? with it as --calibration/, "$1tart the watcher again with it"],
];

export function plain(text) {
  const reworded = REWORDED.reduce((so, [from, to]) => so.replace(from, to), text)
    .replace(SETTING, "")
    .replace(PATH, (_, ending, at, whole) => FILES[ending].replace(/^t/, /(^|\. )$/.test(whole.slice(0, at)) ? "T" : "t"));
  const sentences = reworded.split(/(?<=\.) /);
  const kept = sentences.filter((sentence) => !COMMAND.test(sentence));
  // Clumsy words are better than a refusal without a reason.
  return kept.length ? kept.join(" ") : reworded.replaceAll("`", "");
}

const reworded = (value) => (typeof value === "string" ? plain(value) : value);

export const parsePlainly = (json) =>
  JSON.parse(json, (key, value) => {
    if (!SENTENCES.includes(key)) return value;
    return Array.isArray(value) ? value.map(reworded) : reworded(value);
  });
