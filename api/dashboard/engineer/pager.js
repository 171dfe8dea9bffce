// A filtered list that pages both ways, for events and for the audit trail.
import { button, element, fill, paragraph } from "../dom.js";
import { explain, read } from "../service.js";

const PAGE = 20;

// The start of a local day, or of a later one, from the value of a date input.
function dayStart(value, daysLater) {
  const start = new Date(`${value}T00:00`);
  start.setDate(start.getDate() + daysLater);
  return start.toISOString();
}

export class Pager {
  // The names in the form `filters` are the route's parameters. `render` gets rows, newest first.
  constructor(route, key, filters, parent, render) {
    Object.assign(this, { route, key, filters, render, cursor: {}, rows: [], asked: 0 });
    this.list = element("div");
    const turner = (text, cursor) => button(text, () => this.turnTo(cursor()), "small");
    this.newer = [turner("Newest", () => ({})), turner("Newer", () => ({ after: this.rows[0]?.id }))];
    this.older = [turner("Older", () => ({ before: this.rows.at(-1).id })), turner("Oldest", () => ({ after: 0 }))];
    parent.append(this.list, element("div", { className: "row pages" }, this.newer, this.older));
    filters.onchange = () => this.turnTo({});
    filters.onsubmit = (event) => event.preventDefault();
    filters.onreset = () => setTimeout(() => this.turnTo({}));
  }

  get query() {
    const query = new URLSearchParams({ limit: PAGE });
    for (const [name, value] of [...new FormData(this.filters), ...Object.entries(this.cursor)]) {
      if (value === "" || value === undefined) continue;
      query.set(name, name === "since" ? dayStart(value, 0) : name === "until" ? dayStart(value, 1) : String(value).replace("#", "").trim());
    }
    return query;
  }

  turnTo(cursor) {
    this.cursor = cursor;
    return this.refresh();
  }

  async refresh() {
    const turn = ++this.asked;
    const wrong = this.filters.querySelector("input:invalid");
    if (wrong) return fill(this.list, paragraph("problem", wrong.title));
    try {
      const page = await read(`${this.route}?${this.query}`);
      if (turn === this.asked) await this.take(page[this.key], page.next !== null);
    } catch (error) {
      if (turn === this.asked) fill(this.list, paragraph("problem", `The list cannot be read. ${explain(error)}`));
    }
  }

  async take(rows, hasMore) {
    const { before, after } = this.cursor;
    const goesUp = after !== undefined;
    // At the newest end the list is a whole page, and follows what is added.
    if (goesUp && !hasMore) return this.turnTo({});
    this.rows = goesUp ? rows.reverse() : rows;
    for (const one of this.newer) one.disabled = !goesUp && before === undefined;
    for (const one of this.older) one.disabled = goesUp ? after === 0 : !hasMore;
    fill(this.list, rows.length ? this.render(this.rows) : paragraph("quiet", "There is nothing to show."));
  }
}
