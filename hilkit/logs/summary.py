"""What `inspect` says of a log, as data and as text."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from hilkit.logs.columns import ColumnMap
from hilkit.logs.read import Log, open_log

_LISTED_SEGMENTS = 6
_FORMATS = {
    "hilkit": "hilkit flight log",
    "ulog": "PX4 ULog",
    "dataflash": "ArduPilot DataFlash log",
    "dataflash-text": "ArduPilot DataFlash text log",
    "tlog": "MAVLink telemetry log",
    "csv": "CSV table",
}


def inspect_log(path: Path | str, columns: Path | str | ColumnMap | None = None) -> dict[str, Any]:
    """The object that `hilkit inspect --json` prints."""
    return summarise(open_log(path, columns))


def format_name(log: Log) -> str:
    return _FORMATS[log.table.format]


def summarise(log: Log) -> dict[str, Any]:
    """Times are in s from the table's first row."""
    table = log.table
    reason = f"{table.airborne_seconds:.1f} s of flight at {1 / table.period:.4g} Hz"
    if table.missing:
        reason += f"; what depends on {', '.join(table.missing)} cannot be identified"
    return {
        "format": table.format,
        "vehicle": table.vehicle,
        "duration": log.duration,
        "fittable": table.refusal is None,
        "reason": table.refusal or reason,
        "rows": len(table.time),
        "rate": 1 / table.period,
        "missing": list(table.missing),
        "airborne_seconds": table.airborne_seconds,
        "segments": [
            [float(table.time[row] - table.time[0]) for row in (segment.start, segment.stop - 1)]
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


SIGNAL_HEADER = ("signal", "from", "samples", "rate", "gaps")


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
        aligned(facts),
        aligned([SIGNAL_HEADER, *signal_rows(log)]) if log.signals else "",
        aligned([(check.name, check.status, check.detail) for check in table.checks]),
        "\n".join(f"Note: {note}." for note in table.notes if note not in details),
        f"{'Can be fitted' if summary['fittable'] else 'Cannot be fitted'}: {summary['reason']}.",
    ]
    return printable("\n\n".join(filter(None, blocks)))


def aligned(rows: list[Any]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def printable(text: str) -> str:
    """Text from a file, with nothing left that a terminal would obey."""
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)
