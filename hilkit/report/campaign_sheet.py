"""What a campaign leaves in its folder and says on the terminal, built up together with its page."""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator, LogLocator, NullFormatter

from hilkit.campaign.scores import Record
from hilkit.files import replacing
from hilkit.report.page import Page, plot_style

_DOTS_AN_INCH = 130
_TERMINAL_ROWS = 40


class Sheet:
    def __init__(self, title: str, folder: Path) -> None:
        self.page, self.folder = Page(title), folder
        self.lines = [title]  # for the terminal
        self.facts: Record = {}  # for JSON

    def say(self, text: str, warning: bool = False) -> None:
        self.page.paragraph(text, warning)
        self.lines += ["", text]

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]], printed: bool = False) -> None:
        self.page.table(header, rows)
        if printed:
            shown = [header, *rows[:_TERMINAL_ROWS]]
            widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
            self.lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in shown)]
            self.lines += [f"and {len(rows) - _TERMINAL_ROWS} more rows"] * (len(rows) > _TERMINAL_ROWS)

    def records(self, name: str, records: list[Record]) -> list[Record]:
        """Keep a table as NAME.csv and among the facts."""
        self.facts[name] = records
        self.csv(name, records)
        return records

    def csv(self, name: str, records: Iterable[Record], columns: Sequence[str] = ()) -> None:
        if not columns:
            records = list(records)
            columns = list(dict.fromkeys(key for record in records for key in record))
        path = self.folder / f"{name}.csv"
        with (
            replacing(path) as scratch,
            scratch.open("w", encoding="utf-8", errors="replace", newline="") as file,
        ):
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(columns)
            writer.writerows([_cell(record.get(key)) for key in columns] for record in records)

    @contextmanager
    def plot(
        self, name: str, caption: str, columns: int = 1, height: float = 3.6, **options: Any
    ) -> Iterator[Any]:
        """Yield axes, which go on the page and into NAME.png."""
        with self.page.plot(caption, 1, columns, height, **options) as axes:
            yield axes
            self.picture(name, axes[0].figure)

    def picture(self, name: str, figure: Figure) -> None:
        with plot_style(), replacing(self.folder / f"{name}.png") as scratch:
            figure.savefig(scratch, format="png", dpi=_DOTS_AN_INCH)


def _cell(value: Any) -> Any:
    """A missing number is empty, and text that a spreadsheet would take for a formula gets an apostrophe."""
    if isinstance(value, str):
        return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + value
    return None if isinstance(value, float) and math.isnan(value) else value


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return ""
    if abs(value) >= 1e6:
        return f"{value:.2e}".replace("e+0", "e").replace("e+", "e")
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.1f}" if abs(value) >= 1 else f"{value:.2g}"


def interval(record: Record, name: str) -> str:
    """A figure that `scores.resampled` made."""
    if name not in record:
        return ""
    return f"{number(record[name])} ({number(record[name + '_low'])} to {number(record[name + '_high'])})"


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


SCORE_HEADER = ("mean cost", "median without crashes", "crashes", "aircraft that crash")


def score_cells(scores: Record) -> list[str]:
    """The cells under SCORE_HEADER, of a record that `scores.score` made."""
    error, lost = number(scores["mean_error"]), scores["crashed_aircraft"] / scores["aircraft"]
    bound = f"below {percent(scores['crashed_share_bound'])}"
    return [
        number(scores["mean_cost"]) + f" ± {error}" * bool(error),
        number(scores["survivors_median"]),
        f"{scores['crashes']:,}",
        percent(1) if lost == 1 else f"{percent(lost)}, {bound}" if lost else bound,
    ]


def log_scale(axis: Any) -> None:
    """Make an axis that already has its data logarithmic, with plain numbers at enough ticks."""
    low, high = axis.get_data_interval()
    if not 0 < high < math.inf:
        return
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    ratio = high / max(low, axis.get_minpos())
    steps = (1,) if ratio > 300 else (1, 2, 5) if ratio > 8 else (1, 1.5, 2, 3, 4, 5, 6, 8)
    axis.set_major_locator(LogLocator(subs=steps) if ratio > 3 else AutoLocator())
    axis.set_major_formatter(
        lambda value, _: f"{value:,g}" if value < 1e6 else number(value).replace(".00", "")
    )
    axis.set_minor_formatter(NullFormatter())
