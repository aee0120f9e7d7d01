"""What `inspect` says of a log, as data and as text."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from hilkit.errors import InputError, RunError
from hilkit.identify.fit import fit
from hilkit.identify.result import AXIS_NAMES, Fit
from hilkit.logs.columns import ColumnMap
from hilkit.logs.read import Log, open_log
from hilkit.logs.table import FlightTable

SIGNAL_HEADER = ("signal", "from", "samples", "rate", "gaps")
_TRIAL_SECONDS = 1800.0  # of flight that the trial fit uses at most
_LISTED_SEGMENTS = 6
_FORMATS = {
    "hilkit": "hilkit flight log",
    "ulog": "PX4 ULog",
    "dataflash": "ArduPilot DataFlash log",
    "dataflash-text": "ArduPilot DataFlash text log",
    "tlog": "MAVLink telemetry log",
    "csv": "CSV table",
}


@dataclass(frozen=True)
class Trial:
    """Whether a log can be fitted is found out by trying."""

    table: FlightTable  # the part that was tried
    fit: Fit | None
    reason: str


def inspect_log(path: Path | str, columns: Path | str | ColumnMap | None = None) -> dict[str, Any]:
    """The object that `hilkit inspect --json` prints."""
    log = open_log(path, columns)
    return summarise(log, try_fit(log.table))


def try_fit(table: FlightTable) -> Trial:
    if table.refusal:
        return Trial(table, None, table.refusal)
    which = "the first " * (table.airborne_seconds > _TRIAL_SECONDS)
    table = _first_seconds(table, _TRIAL_SECONDS)
    try:
        result = fit(table)
    except (InputError, RunError) as error:
        return Trial(table, None, str(error))
    found = [AXIS_NAMES[axis] for axis, verdict in result.axes.items() if verdict.identified]
    lost = [AXIS_NAMES[axis] for axis, verdict in result.axes.items() if not verdict.identified]
    axes = f"{', '.join(found)}, but not {', '.join(lost)}" if lost else "all six axes"
    axes = axes if found else "no whole axis"
    return Trial(table, result, f"{which}{table.airborne_seconds:.1f} s of flight identify {axes}")


def _first_seconds(table: FlightTable, seconds: float) -> FlightTable:
    """The table as far as this much flight."""
    segments, rows = [], round(seconds / table.period)
    for segment in table.segments:
        if rows > 1:
            segments.append(slice(segment.start, min(segment.stop, segment.start + rows)))
        rows -= segment.stop - segment.start
    kept = slice(segments[-1].stop)
    return replace(
        table,
        time=table.time[kept],
        observations=table.observations[kept],
        actions=table.actions[kept],
        excitation=None if table.excitation is None else table.excitation[kept],
        segments=tuple(segments),
    )


def format_name(log: Log) -> str:
    return _FORMATS[log.table.format]


def summarise(log: Log, trial: Trial) -> dict[str, Any]:
    """Times are on the log's clock."""
    table = log.table
    return {
        "format": table.format,
        "vehicle": table.vehicle,
        "duration": log.duration,
        "fittable": trial.fit is not None,
        "reason": trial.reason,
        "rows": len(table.time),
        "rate": 1 / table.period,
        "missing": list(table.missing),
        "airborne_seconds": table.airborne_seconds,
        "segments": [
            [float(table.time[row]) for row in (segment.start, segment.stop - 1)]
            for segment in table.segments
        ],
        "signals": {quantity: asdict(signal) for quantity, signal in log.signals.items()},
        "checks": {check.name: {"status": check.status, "detail": check.detail} for check in table.checks},
        "notes": list(table.notes),
        "bytes": log.size,
        "lost_bytes": log.lost_bytes,
        "messages": dict(sorted(log.counts.items())),
    }


def signal_rows(log: Log) -> list[tuple[str, str, str, str, str]]:
    """For each signal: its name, source, samples, rate and gaps."""
    return [
        (
            quantity.replace("_", " "),
            signal.source,
            f"{signal.samples:,}",
            f"{signal.rate:.4g} Hz",
            f"{signal.gaps:,}, up to {signal.longest_gap:.3g} s" if signal.gaps else "none",
        )
        for quantity, signal in log.signals.items()
    ]


def summary_text(log: Log, summary: dict[str, Any]) -> str:
    table = log.table
    spans = [f"{start:.1f}-{end:.1f}" for start, end in summary["segments"]]
    listed = ", ".join(spans[:_LISTED_SEGMENTS]) + (", ..." if len(spans) > _LISTED_SEGMENTS else "")
    airborne = (
        f"{table.airborne_seconds:.1f} s in {len(spans):,} segment(s): {listed} s" if spans else "never"
    )
    facts = [
        ("log", f"{log.path} ({format_name(log)})"),
        ("vehicle", table.vehicle),
        ("duration", f"{log.duration:.1f} s"),
        ("table", f"{len(table.time):,} rows at {1 / table.period:.4g} Hz" if len(table.time) else "no rows"),
        ("airborne", airborne),
    ]
    facts += [("missing", " ".join(table.missing))] if table.missing else []
    details = {check.detail for check in table.checks}
    blocks = [
        _aligned(facts),
        _aligned([SIGNAL_HEADER, *signal_rows(log)]) if log.signals else "",
        _aligned([(check.name, check.status, check.detail) for check in table.checks]),
        "\n".join(f"Note: {note}." for note in table.notes if note not in details),
        f"{'Can be fitted' if summary['fittable'] else 'Cannot be fitted'}: {summary['reason']}.",
    ]
    return "\n\n".join(filter(None, blocks))


def _aligned(rows: list[Any]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
