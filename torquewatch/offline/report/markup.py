"""The report's HTML. Every text is escaped here, so no name in a user's file can become markup."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from typing import NewType

Html = NewType("Html", str)

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1b2733; max-width: 62rem; margin: 2rem auto;
  padding: 0 1rem }
h2 { margin-top: 2.2rem; break-after: avoid } h3 { font-size: 1rem; break-after: avoid }
table { border-collapse: collapse; break-inside: avoid }
th, td { padding: .2rem .9rem .2rem 0; text-align: left; border-bottom: 1px solid #d3dbe2 }
.numbers :is(td, th):not(:first-child) { text-align: right; font-variant-numeric: tabular-nums }
img { width: 100%; margin-top: 1rem }
ul { background: #fff3cf; padding: .6rem 1.8rem } ul:empty { display: none }
section { padding: .2rem 1.2rem; border-left: .5rem solid } section h2 { margin-top: .8rem }
.ready { background: #e6f4ea; border-color: #1a7f37 }
.unready { background: #fde8e7; border-color: #b3140e }
.form { width: 100% } .form td { height: 2.2rem; border-bottom-color: #1b2733 }
.form td:empty { border-left: 1px solid #d3dbe2; min-width: 4.5rem }
body { overflow-wrap: break-word } li, img, section, tr, .together { break-inside: avoid }
.numbers td:not(:first-child) { white-space: nowrap }
ol { padding-left: 1.4rem }
@page { margin: 16mm 15mm; @bottom-right { content: "Page " counter(page) " of " counter(pages);
  font: 8pt system-ui, sans-serif } }
@media print { body { font-size: 9.5pt; max-width: none; margin: 0; padding: 0 }
  h2 { margin-top: 1.3rem } p:has(+ table) { break-after: avoid } }
"""


def page(title: str, parts: Iterable[Html]) -> str:
    head = f'<meta charset="utf-8"><title>{escape(title)}</title><style>{STYLE}</style>'
    return "\n".join(
        [f'<!doctype html><html lang="en">{head}', heading(title, 1), *parts, "</html>"]
    )


def heading(text: str, level: int = 2) -> Html:
    return Html(f"<h{level}>{escape(text)}</h{level}>")


def paragraph(text: str) -> Html:
    return Html(f"<p>{escape(text)}</p>")


def remarks(texts: Iterable[str]) -> Html:
    return Html(f"<ul>{''.join(f'<li>{escape(text)}</li>' for text in texts)}</ul>")


def numbered(texts: Iterable[str]) -> Html:
    return Html(f"<ol>{''.join(f'<li>{escape(text)}</li>' for text in texts)}</ol>")


def together(parts: Iterable[Html]) -> Html:
    """Keep these on one printed page."""
    return Html(f'<div class="together">{"".join(parts)}</div>')


def box(parts: Iterable[Html], kind: str) -> Html:
    return Html(f'<section class="{kind}">{"".join(parts)}</section>')


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, numbers: bool = True) -> Html:
    return _table(header, rows, "numbers" * numbers)


def form(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Html:
    """A table whose empty cells have room for handwriting."""
    return _table(header, rows, "form")


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], kind: str) -> Html:
    def line(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    head = f"<thead>{line(header, 'th')}</thead>" * bool(header)
    return Html(f'<table class="{kind}">{head}{"".join(line(row, "td") for row in rows)}</table>')


def image(png: bytes, description: str) -> Html:
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return Html(f'<img alt="{escape(description)}" src="{source}">')
