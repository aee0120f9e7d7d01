"""A whole flight: sets up the log and the pilot, runs the loop and sums it up."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from hilkit.errors import InputError
from hilkit.files import unused_path
from hilkit.flight.archive import Archive
from hilkit.flight.crew import FlightCrew, Swap
from hilkit.flight.loop import FlightLoop
from hilkit.flight.pilot import Pilot, Setup
from hilkit.flight.seats import OnnxSeat
from hilkit.flight.vehicle import Ending, Vehicle
from hilkit.identify.wind import WindEstimate
from hilkit.logs.writer import FlightLog
from hilkit.sim.vehicle import VehicleModel
from hilkit.sim.vehicle_file import vehicle_document
from hilkit.state import PERIOD

LOG_FOLDER = Path("flights")


@dataclass(frozen=True)
class FlightOptions:
    duration: float = 60.0  # s in control; may be infinite
    # Times real time. Infinity is a simulated clock, on which the learner's jobs land after fixed delays.
    # None leaves the pace to the vehicle's own clock.
    speed: float | None = math.inf
    log: Path | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # more to keep in the log


@dataclass(frozen=True)
class FlightSummary:
    ending: Ending
    steps: int
    total_return: float
    policy: str  # the last to fly
    swaps: tuple[Swap, ...]
    interventions: int
    wind: WindEstimate
    model: VehicleModel  # as fitted in flight
    tick_ms_p99: float
    missed_deadlines: int
    log: Path | None
    files: Path | None  # the folder of policies and models
    problems: tuple[str, ...]  # with the disk


def new_log_path(folder: Path = LOG_FOLDER) -> Path:
    """Reserve a name for a log that no other flight has."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        while True:
            path = unused_path(folder / time.strftime("%Y-%m-%d-%H%M%S.ulg"))
            try:
                path.touch(exist_ok=False)
            except FileExistsError:
                continue
            return path
    except OSError as error:
        raise InputError(f"cannot make a log in {folder}: {error.strerror}; name one with --log") from None


def _settings(setup: Setup, options: FlightOptions) -> dict[str, Any]:
    return {
        "policy": setup.policy.name,
        "fallback": setup.fallback.name,
        "prior": vehicle_document(setup.prior),
        "excitation": setup.excitation,
        "excitation_size": setup.excitation_size,
        "fence": setup.fence,
        "seed": setup.seed,
        "speed": str(options.speed),
        **options.settings,
    }


def fly(
    vehicle: Vehicle,
    setup: Setup,
    options: FlightOptions | None = None,
    between: Callable[[FlightLoop], None] = lambda loop: None,
    stop: threading.Event | None = None,
) -> FlightSummary:
    """Fly any vehicle, and close it. `between` is called after each tick and must not block."""
    options = options or FlightOptions()
    crew = FlightCrew(simulated_delays=options.speed == math.inf)
    try:
        try:
            pilot = Pilot(setup, crew)
            loop = FlightLoop(vehicle, pilot, crew, options.speed)
            if options.log is not None:
                crew.log = FlightLog(options.log, _settings(setup, options))
                crew.archive = Archive(options.log) if options.log.is_file() else None
        except BaseException:
            vehicle.close()
            raise
        for seat in (cast(OnnxSeat, pilot.active), cast(OnnxSeat, pilot.fallback)):
            crew.enrol(seat)
            crew.keep_policy(seat)
        steps = round(options.duration / PERIOD) if options.duration < math.inf else math.inf
        ending = loop.run(steps, stop or threading.Event(), between)
        model = pilot.estimator.estimate.model
        crew.keep_model(model)
        crew.event("end", ending.reason, steps=pilot.step, total_return=loop.total, crashed=ending.crashed)
    finally:
        crew.close()
    return FlightSummary(
        ending=ending,
        steps=pilot.step,
        total_return=loop.total,
        policy=pilot.active.name,
        swaps=tuple(crew.swaps),
        interventions=pilot.interventions,
        wind=loop.wind,
        model=model,
        tick_ms_p99=1000 * loop.clock.percentile(0.99),
        missed_deadlines=loop.clock.missed,
        log=options.log,
        files=crew.archive.folder if crew.archive else None,
        problems=tuple(part.problem for part in (crew.log, crew.archive) if part and part.problem),
    )
