// Marks an event real or false, with a note. The choice that is shown is always the stored one, a
// note that was typed is never dropped, and a mark that was not in view is never replaced.
import { tell } from "../commands.js";
import { button, element, fill, paragraph } from "../dom.js";
import { outcomeOf, read, send } from "../service.js";

const CHOICES = [["real", "Real"], ["false", "False"], ["", "Not marked"]];
const CONFLICT = 412;

const markOf = ({ verdict, note }) => ({ verdict, note });
const isSame = (a, b) => a.verdict === b.verdict && a.note === b.note;

export class Marking {
  constructor(parent, id, onSaved) {
    // `draft` is a note that is not stored, with the `over` that it was typed over.
    Object.assign(this, { id, onSaved, stored: null, draft: null, said: null, saves: 0, waiting: 0, saving: Promise.resolve() });
    const choice = ([value, text]) =>
      element("label", { className: "choice" },
        element("input", { type: "radio", name: "verdict", value, onchange: () => this.save(value || null) }), text);
    this.note = element("input", { className: "spread", maxLength: 2000, placeholder: "Note", ariaLabel: "Note" });
    this.note.oninput = () => {
      this.keep({ note: this.note.value, over: this.draft?.over ?? this.stored.note });
      this.arrange();
    };
    this.form = element("form", { className: "row", hidden: true }, CHOICES.map(choice), this.note, element("button", {}, "Save"));
    this.form.onsubmit = (event) => {
      event.preventDefault();
      this.save();
    };
    this.answer = element("div", { role: "status", className: "stack" });
    parent.replaceChildren(this.form, this.answer);
  }

  show(event) {
    if (!this.stored) {
      // Another cell at the same address has the same ids.
      this.key = `note ${event.id} ${event.time}`;
      this.draft = JSON.parse(sessionStorage.getItem(this.key));
    }
    this.stored = markOf(event);
    this.arrange();
  }

  // A draft outlasts the dialog and a reload.
  keep(draft) {
    this.draft = draft;
    if (draft) sessionStorage.setItem(this.key, JSON.stringify(draft));
    else sessionStorage.removeItem(this.key);
  }

  arrange() {
    if (this.waiting) return;
    if (this.draft?.note === this.stored.note) this.keep(null);
    this.form.hidden = false;
    for (const radio of this.form.elements.verdict) radio.checked = radio.value === (this.stored.verdict ?? "");
    const note = this.draft?.note ?? this.stored.note;
    if (this.note.value !== note) this.note.value = note;
    if (!this.said?.holds()) this.said = null;
    if (!this.said) fill(this.answer, this.draft && paragraph("quiet", "The note is not saved yet."));
    else if (!this.said.content[0].isConnected) this.answer.replaceChildren(...this.said.content);
  }

  // It is shown for as long as `holds` says that it is true.
  say(holds, ...content) {
    this.said = { holds, content };
  }

  // Without a verdict, the stored one stays. Resolves with whether it is saved.
  save(verdict) {
    this.waiting += 1;
    // One after the other, so that each builds on the one before.
    return (this.saving = this.saving.then(async () => {
      const isSaved = await this.put(verdict === undefined ? this.stored.verdict : verdict);
      this.waiting -= 1;
      this.arrange();
      return isSaved;
    }));
  }

  async put(verdict) {
    const { stored, draft } = this;
    const mine = { verdict, note: draft?.note ?? stored.note };
    const body = { ...mine, replaces: { verdict: stored.verdict, note: draft?.over ?? stored.note } };
    try {
      this.take(await send("PUT", `events/${this.id}/verdict`, { body, keepalive: true }));
    } catch (error) {
      const theirs = error.status === CONFLICT && (await read(`events/${this.id}`).catch(() => null));
      if (theirs) this.showConflict(theirs, verdict);
      else this.say(() => !isSame(this.stored, mine), paragraph("problem", outcomeOf(error)));
      return false;
    }
    // More may have been typed meanwhile.
    this.keep(this.draft && this.draft.note !== mine.note ? { ...this.draft, over: mine.note } : null);
    this.say(() => isSame(this.stored, mine) && !this.draft, paragraph("quiet", verdict ? `Saved as ${verdict}.` : "Saved."));
    return true;
  }

  take(event) {
    this.saves += 1;
    this.stored = markOf(event);
    this.onSaved(event);
  }

  showConflict(theirs, verdict) {
    const keepTheirs = () => {
      this.keep(null);
      this.said = null;
      this.arrange();
    };
    const replace = () => {
      this.keep(this.draft && { ...this.draft, over: theirs.note });
      this.save(verdict);
    };
    const mark = theirs.verdict ? `marked it ${theirs.verdict}` : "left it unmarked";
    const note = theirs.note ? `with the note “${theirs.note}”` : "without a note";
    this.take(theirs);
    this.say(() => isSame(this.stored, theirs),
      paragraph("warning", `Not saved. Meanwhile someone else has ${mark}, ${note}.`),
      element("div", { className: "row" }, button("Keep theirs", keepTheirs), button("Replace it with mine", replace)));
  }

  // Whoever closes the dialog means a note that they have typed to be kept.
  async leave() {
    if (this.waiting && !this.draft && !(await this.saving)) tell(`The mark of #${this.id} may not be saved. Open the event and look.`);
    if (this.draft && !(await this.save())) tell(`The note on #${this.id} is not saved. It is still there if you open the event in this tab.`);
  }
}
