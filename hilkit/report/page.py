"""A self-contained HTML page of text, tables and figures. All text that it is given stays text."""

import base64
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from hilkit import __version__
from hilkit.files import write_file
from hilkit.state import Array

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")  # colour-blind safe
WIDTH = 10.0  # inches
_MAX_POINTS = 2400  # of one line

_PLOT_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": f"cycler(color={[colour[1:] for colour in COLOURS]})",
    "axes.grid": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "font.size": 9,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.linewidth": 1.0,
    "svg.hashsalt": "hilkit",  # equal input gives an equal file
    "text.parse_math": False,
}
_CSS = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff; margin: 0 auto;
       max-width: 1000px; padding: 24px 20px 48px; overflow-wrap: anywhere }
h1 { font-size: 26px; margin: 0 0 12px }
h2 { font-size: 19px; margin: 36px 0 8px; padding-top: 12px; border-top: 1px solid #d8dee4 }
dl { display: flex; flex-wrap: wrap; gap: 8px; margin: 12px 0 }
dl div { background: #f3f5f7; border-radius: 6px; padding: 8px 14px }
dt { font-size: 12px; color: #57606a } dd { margin: 0; font-size: 17px; font-weight: 600 }
.scroll { max-height: 480px; overflow: auto; margin: 12px 0 }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums;
        overflow-wrap: normal }
th, td { text-align: left; vertical-align: top; padding: 3px 18px 3px 0; border-bottom: 1px solid #e6e9ec }
th { position: sticky; top: 0; background: #fff }
figure { margin: 12px 0 } img { max-width: 100% }
figcaption, footer { color: #57606a; font-size: 13px } footer { margin-top: 36px }
.warning { background: #fff4e0; border-left: 4px solid #e69f00; padding: 8px 12px }
@media print { .scroll { max-height: none } }
"""


class Page:
    def __init__(self, title: str) -> None:
        self._title = title
        self._parts: list[str] = []

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def paragraph(self, text: str, warning: bool = False) -> None:
        self._parts.append(f"{'<p class=warning>' if warning else '<p>'}{escape(text)}</p>")

    def facts(self, facts: Mapping[str, object]) -> None:
        """A row of headline figures."""
        items = (
            f"<div><dt>{escape(name)}</dt><dd>{escape(str(value))}</dd></div>"
            for name, value in facts.items()
        )
        self._parts.append(f"<dl>{''.join(items)}</dl>")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        def row(tag: str, cells: Sequence[object]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

        lines = "\n".join([row("th", header), *(row("td", cells) for cells in rows)])
        self._parts.append(f"<div class=scroll><table>{lines}</table></div>")

    @contextmanager
    def plot(
        self, caption: str, rows: int = 1, columns: int = 1, height: float = 3.0, **options: Any
    ) -> Iterator[Any]:
        """Yield a flat array of axes, and add them to the page once drawn. Options go to `subplots`."""
        with plot_style():
            figure = Figure(figsize=(WIDTH, height), layout="constrained")
            yield figure.subplots(rows, columns, squeeze=False, **options).ravel()
            self.figure(figure, caption)

    def figure(self, figure: Figure, caption: str) -> None:
        for axes in figure.axes:
            _plain_numbers(axes.xaxis)
            _plain_numbers(axes.yaxis)
        drawing = io.BytesIO()
        with plot_style():
            figure.savefig(drawing, format="svg", metadata={"Date": None, "Creator": None})
        source = "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
        text = escape(caption)
        self._parts.append(
            f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>'
        )

    def html(self) -> str:
        policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
        head = (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
            f"<title>{escape(self._title)}</title><style>{_CSS}</style></head>"
        )
        body = "\n".join([f"<h1>{escape(self._title)}</h1>", *self._parts])
        return f"{head}\n<body>{body}\n<footer>hilkit {__version__}</footer></body></html>\n"

    def save(self, path: Path) -> None:
        write_file(path, self.html().encode(errors="replace"))


def plot_style() -> Any:
    """A context in which figures take the page's look."""
    return matplotlib.rc_context(_PLOT_STYLE)


def _plain_numbers(axis: Axis) -> None:
    """A logarithmic axis labels itself in mathematical markup, which this style does not read."""
    if isinstance(axis.get_major_formatter(), LogFormatter):
        axis.set_major_formatter("{x:g}")
    if isinstance(axis.get_minor_formatter(), LogFormatter):
        low, high = sorted(axis.get_view_interval())
        labelled = "23456789" if high < 6 * low else "25" if high < 30 * low else ""
        axis.set_minor_formatter(lambda value, place: f"{value:g}" * (f"{value:.0e}"[0] in labelled))


def envelope(x: Array, y: Array) -> tuple[Array, Array]:
    """A long line in few points that look the same: each stretch keeps its extremes, and NaN its breaks."""
    size = -(-2 * len(y) // _MAX_POINTS)
    if size <= 2:
        return x, y
    stretches = np.pad(y, (0, -len(y) % size), mode="edge").reshape(-1, size)
    picks = np.sort([stretches.argmin(axis=1), stretches.argmax(axis=1)], axis=0)
    index = np.minimum((picks + np.arange(len(stretches)) * size).T.ravel(), len(y) - 1)
    return x[index], y[index]
