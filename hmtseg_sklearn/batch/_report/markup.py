"""Building a page as a tree, so that a name can only ever be text."""

from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree.ElementTree import Element, tostring

import numpy as np

# Nothing may be loaded or run, whatever the page holds.
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff;
  max-width: 66em; margin: 2em auto; padding: 0 1em; overflow-wrap: break-word }
h2 { margin-top: 2em; border-bottom: 1px solid #ccc }
p { max-width: 50em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 1em 0;
  font-size: 92% }
th, td { padding: .15em .6em; text-align: right; border-bottom: 1px solid #e4e4e4;
  white-space: nowrap }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
summary { cursor: pointer; margin-top: 1em }
figure { margin: 0; break-inside: avoid }
figcaption, .note { color: #555; font-size: 90% }
.wide { overflow-x: auto }
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(30em, 100%), 1fr));
  gap: 1.5em }
.pair { display: grid; grid-template-columns: 1fr 1fr; gap: 4px; align-items: start }
.pair img { width: 100%; display: block }
.scale { border-bottom: 4px solid; white-space: nowrap; font-size: 85%; margin-bottom: .2em }
.key { margin-right: 1.2em; display: inline-block }
.swatch { display: inline-block; width: .9em; height: .9em; margin-right: .35em;
  vertical-align: -.1em; outline: 1px solid #0003 }
.bar { display: flex; width: 14em; height: .9em }
.swatch, .bar { print-color-adjust: exact }
svg { width: 100%; font-size: 12px }
"""


def tag(name: str, *children: Any, **attributes: Any) -> Element:
    """Children are elements or text. In an attribute's name, ``_`` stands for ``-`` or nothing."""
    element = Element(name, {k.strip("_").replace("_", "-"): str(x) for k, x in attributes.items()})
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = f"{element[-1].tail or ''}{child}"
        else:
            element.text = f"{element.text or ''}{child}"
    return element


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> Element:
    head = tag("tr", *(tag("th", cell) for cell in header))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", head, *body), class_="wide")


def key(name: str, color: str) -> Element:
    swatch = tag("span", class_="swatch", style=f"background: {color}")
    return tag("span", swatch, name, class_="key")


def number(value: Any, digits: int = 3) -> str:
    """A figure, or a cell of a table, to a few significant digits."""
    if value in ("", None) or not np.isfinite(value := float(value)):
        return "–"
    if abs(value) >= 10**digits:
        return f"{value:,.0f}"
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def page(title: str, body: Iterable[Element]) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=POLICY),
        Element("meta", name="viewport", content="width=device-width"),
        tag("title", title),
        tag("style", STYLE),
    )
    html = tag("html", head, tag("body", tag("h1", title), *body), lang="en")
    return f"<!DOCTYPE html>\n{tostring(html, 'unicode', method='html')}\n"
