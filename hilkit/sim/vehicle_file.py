"""Vehicle models as TOML files that people read and edit."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from hilkit.errors import InputError
from hilkit.files import read_toml, write_file
from hilkit.sim.vehicle import PARAMETERS, TEMPEST, VehicleModel

FORMAT_VERSION = 1
_SECTIONS = tuple(dict.fromkeys(about["section"] for about in PARAMETERS.values()))
_ALWAYS_WRITTEN = ("latency", "wind_u", "wind_v")
_REMARKS = {
    "assumed": "Not identified from the data: stand-ins, not measurements.",
    "uncertainty": "Each simulated episode draws these uniformly from [low, high].",
}


def unknown_key(key: str, known: Iterable[str], place: str) -> InputError:
    """The error for a mistyped key, with the nearest known one."""
    nearest = difflib.get_close_matches(key, list(known), 1)
    return InputError(f"{place} has no key {key!r}" + (f"; did you mean {nearest[0]}?" if nearest else ""))


def _lowered(table: Any, place: str) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise InputError(f"{place} must be a section of keys and values")
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise InputError(f"{place} has a key twice, in different letter cases")
    return lowered


def _number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or abs(value) > 1e300:
        raise InputError(f"{name} must be a finite number, not {str(value)[:40]!r}")
    return float(value)


def _span(name: str, value: Any) -> tuple[float, float]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise InputError(f"the uncertainty of {name} must be [low, high]")
    return _number(name, value[0]), _number(name, value[1])


def vehicle_from(document: Mapping[str, Any], name: str = "vehicle") -> VehicleModel:
    """The model that a parsed vehicle file describes. What it leaves out is the Tempest's."""
    content = _lowered(document, "it")
    version = content.pop("format", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise InputError(f"it has format {version!r}, and this hilkit reads format {FORMAT_VERSION}")
    name = str(content.pop("name", name))
    values: dict[str, float] = {}
    uncertainty: dict[str, tuple[float, float]] = {}
    for section, table in content.items():
        if section in PARAMETERS:
            raise InputError(f"{section} belongs under [{PARAMETERS[section]['section']}]")
        if section not in (*_SECTIONS, *_REMARKS):
            raise unknown_key(section, (*_SECTIONS, *_REMARKS, "format", "name"), "a vehicle file")
        for key, value in _lowered(table, section).items():
            if key not in PARAMETERS:
                raise unknown_key(key, PARAMETERS, f"[{section}]")
            if section == "uncertainty":
                uncertainty[key] = _span(key, value)
            elif section not in ("assumed", PARAMETERS[key]["section"]):
                raise InputError(f"{key} belongs under [{PARAMETERS[key]['section']}], not [{section}]")
            elif key in values:
                raise InputError(f"{key} is given both as measured and as assumed")
            else:
                values[key] = _number(key, value)
    if not values and not uncertainty:
        raise InputError("it sets no parameter")
    assumed = tuple(_lowered(content.get("assumed", {}), "assumed"))
    # A value edited by hand must not be silently outvoted by the range that a fit left behind.
    for key, (low, high) in uncertainty.items():
        if low <= high and not low <= values.setdefault(key, (low + high) / 2) <= high:
            raise InputError(f"{key} is {values[key]:g}, outside its uncertainty of {low:g} to {high:g}")
    return VehicleModel(**values, name=name, uncertainty=uncertainty, assumed=assumed)


def load_vehicle(path: Path | str) -> VehicleModel:
    path = Path(path)
    document = read_toml(path, "vehicle file")
    try:
        return vehicle_from(document, path.stem)
    except InputError as error:
        raise InputError(f"cannot use the vehicle file {path}: {error}") from None


def vehicle_document(model: VehicleModel) -> dict[str, Any]:
    """The inverse of `vehicle_from`."""
    document: dict[str, Any] = {"format": FORMAT_VERSION, "name": model.name}
    document |= {section: {} for section in (*_SECTIONS, *_REMARKS)}
    for name, about in PARAMETERS.items():
        low, high = model.span(name)
        value = float(min(max(getattr(model, name), low), high))
        usual = about["section"] in ("constants", "gusts") or name in _ALWAYS_WRITTEN
        if name in model.assumed:
            document["assumed"][name] = value
        elif usual or name in model.uncertainty or value != getattr(TEMPEST, name):
            document[about["section"]][name] = value
        if name in model.uncertainty:
            document["uncertainty"][name] = [float(low), float(high)]
    return {key: value for key, value in document.items() if value != {}}


def save_vehicle(model: VehicleModel, path: Path | str, notes: Sequence[str] = ()) -> None:
    """Write a model, with `notes` as comments at the top."""
    document = vehicle_document(model)
    lines = ["# " + "".join(c if c.isprintable() else " " for c in note) for note in notes]
    name = document.pop("name").encode(errors="replace").decode()
    lines.append(tomli_w.dumps({"format": document.pop("format"), "name": name}).rstrip())
    for section, table in document.items():
        lines += ["", f"[{section}]", *([f"# {_REMARKS[section]}"] if section in _REMARKS else [])]
        for key, value in table.items():
            unit = PARAMETERS[key]["unit"]
            lines.append(f"{key} = {value!r}" + (f"  # {unit}" if unit else ""))
    write_file(Path(path), "\n".join(lines) + "\n")
