"""Runs a campaign, built in or from a file, on local cores or on a Dask cluster."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

from hilkit.campaign import mountain_car
from hilkit.campaign.cluster import ClusterWorkers
from hilkit.campaign.envelope import Envelope, run_envelope
from hilkit.campaign.koppejan import QUICK, Koppejan, Size, run_koppejan
from hilkit.campaign.pieces import Arrays, Piece, Store
from hilkit.campaign.runner import LocalWorkers, Progress, Runner, Workers
from hilkit.campaign.study import Study, StudyResults, run_study
from hilkit.campaign.study_file import load_study
from hilkit.errors import InputError
from hilkit.policy.policy import Policy, load_policy
from hilkit.sim.rollout import available_cores
from hilkit.sim.vehicle import TEMPEST, VehicleModel
from hilkit.state import Array

BUILT_IN = ("koppejan", "envelope", "mountain-car")
_QUICK_CAR_SEEDS = 8


class MountainCar(NamedTuple):
    lengths: dict[str, Array]  # by method, [seeds, episodes]


Results: TypeAlias = StudyResults | Koppejan | Envelope | MountainCar


@dataclass(frozen=True)
class Campaign:
    """A finished campaign, which `hilkit.report.campaign.write_report` turns into tables and a page."""

    name: str
    folder: Path
    quick: bool
    results: Results
    computed: int  # pieces, in this run
    reused: int  # pieces, from earlier runs
    wall_seconds: float  # of this run
    cpu_seconds: dict[str, float]  # of all pieces, by kind


def drive_car(method: str, seed: int) -> Arrays:
    return {"lengths": mountain_car.episode_lengths(method, seed)[None]}


def _run_mountain_car(runner: Runner, quick: bool) -> MountainCar:
    seeds = mountain_car.SEEDS[: _QUICK_CAR_SEEDS if quick else None]
    runs = {
        method: [Piece("driving", 0.2, drive_car, (method, seed)) for seed in seeds]
        for method in mountain_car.METHODS
    }
    runner.queue(piece for pieces in runs.values() for piece in pieces)
    return MountainCar({method: runner.joined(pieces)["lengths"] for method, pieces in runs.items()})


def _choose(
    what: str | Path | Study,
    quick: bool,
    policy: Policy | None,
    vehicle: VehicleModel | None,
    seed: int | None,
) -> tuple[str, Callable[[Runner], Results]]:
    """A campaign's name, and the function that runs it."""
    if what != "envelope" and (policy or vehicle):
        raise InputError(
            "only the envelope campaign takes a policy or a vehicle; a campaign file names its own"
        )
    if what == "envelope":
        policy, vehicle = policy or load_policy("robust"), vehicle or TEMPEST
        run = partial(run_envelope, policy=policy, vehicle=vehicle, seed=seed or 0, quick=quick)
        return f"Envelope of {policy.name} on {vehicle.name}", run
    if what == "koppejan":
        size = replace(QUICK if quick else Size(), seed=seed or 0)
        return "Koppejan and Whiteson (2009)", partial(run_koppejan, size=size)
    if what == "mountain-car":
        if seed is not None:
            raise InputError("the mountain-car campaign has fixed seeds, and takes no other")
        return "Mountain Car, after Metzen et al. (2008)", partial(_run_mountain_car, quick=quick)
    if isinstance(what, str) and not Path(what).suffix and not os.path.isfile(what):
        raise InputError(f"no campaign {what!r}: name a TOML file, or one of {', '.join(BUILT_IN)}")
    study = what if isinstance(what, Study) else load_study(what)
    study = study if seed is None else replace(study, seeds=(seed,))
    return study.name, partial(run_study, study=study.shortened() if quick else study)


def run_campaign(
    what: str | Path | Study,
    folder: Path | str,
    *,
    cluster: str | None = None,
    cores: int | None = None,
    quick: bool = False,
    policy: Policy | None = None,
    vehicle: VehicleModel | None = None,
    seed: int | None = None,
    progress: Progress = lambda share, detail: None,
) -> Campaign:
    """Run one of `BUILT_IN`, a campaign file or a `Study`, and go on from the pieces that `folder` holds.

    `cluster` is a Dask scheduler's address. Results depend neither on that nor on `cores`.
    """
    if cluster is not None and cores is not None:
        raise InputError("a cluster's workers set its number of threads, so give either a cluster or cores")
    start, folder = time.monotonic(), Path(folder)
    name, run = _choose(what, quick, policy, vehicle, seed)
    store = Store(folder, name)
    workers: Workers = (
        LocalWorkers(cores or available_cores()) if cluster is None else ClusterWorkers(cluster)
    )
    with closing(workers):
        store.claim()
        runner = Runner(store, workers, progress)
        results = run(runner)
    seconds = time.monotonic() - start, dict(runner.cpu_seconds)
    return Campaign(name, folder, quick, results, runner.computed, runner.reused, *seconds)
