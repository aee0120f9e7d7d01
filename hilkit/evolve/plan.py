"""The settings of an evolution, and the network that they start from."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from hilkit.errors import InputError
from hilkit.evolve.linear import linearise
from hilkit.evolve.lqg import lqg_prototype
from hilkit.evolve.networks import expert_network, linear_network, single_layer_network, with_hidden_layer
from hilkit.evolve.objective import Objective
from hilkit.evolve.prototype import Prototype
from hilkit.kernel.lanes import LANES
from hilkit.policy.network import Network
from hilkit.state import EPISODE_STEPS

STARTS = ("lqg", "baseline", "zero")
_OWN_TOPOLOGY = {"linear": linear_network, "single-layer": single_layer_network, "expert": expert_network}
NETWORKS = (*_OWN_TOPOLOGY, "dense", "recurrent")

METHODS = ("cma", "steady-state", "eant")
MAX_GENES = 1000  # CMA-ES keeps their covariance, and decomposes it in every generation
MAX_GENERATION = 65_536  # episodes flown at once, each with a copy of the weights
_LIMITS = {
    "evaluations": (1, 10**9),
    "population": (4, 1024),
    "episodes": (1, 1024),
    "steps": (4, EPISODE_STEPS),
    "hidden": (1, 64),
    "runs": (1, 256),
    "validation_episodes": (1, 100_000),
    "final_episodes": (0, 100_000),
}


class _Effort(NamedTuple):
    evaluations: int
    population: int
    episodes: int
    steps: int
    validation_episodes: int


# For each method, the defaults for a model that is exact and for one that is uncertain.
_EFFORTS = {
    "cma": (_Effort(16_000, 32, 8, 1000, 64), _Effort(9600, 32, 32, 600, 128)),
    "steady-state": (_Effort(100_000, 50, 1, EPISODE_STEPS, 32), _Effort(100_000, 50, 8, 600, 128)),
    "eant": (_Effort(20_000, 20, LANES, 400, 64), _Effort(20_000, 20, LANES, 400, 128)),
}


@dataclass(frozen=True)
class Plan:
    """What is left as None gets the default that suits the method and the model."""

    method: str = "cma"
    start: str | Network | Prototype | None = None  # one of STARTS, or a network of the caller's own
    network: str | None = None  # one of NETWORKS; by default the start's own
    hidden: int = 8  # units of a dense or recurrent layer
    evaluations: int | None = None  # candidates scored; for steady-state, the most in each run
    population: int | None = None
    episodes: int | None = None  # flown by each candidate
    steps: int | None = None  # in each of those episodes
    runs: int = LANES  # of steady-state, side by side
    validation_episodes: int | None = None  # full ones, on which the champion is chosen
    final_episodes: int = 1000  # full ones, on which it is scored; 0 for no score
    seed: int = 0

    def __post_init__(self) -> None:
        for name, choices in (("method", METHODS), ("start", STARTS), ("network", NETWORKS)):
            value = getattr(self, name)
            if isinstance(value, str) and value not in choices:
                raise InputError(f"there is no {name} {value!r}; choose one of {', '.join(choices)}")
        for name, (low, high) in {**_LIMITS, "seed": (0, 2**63 - 1)}.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise InputError(f"{name.replace('_', ' ')} is {value}, but must be from {low} to {high:,}")
        candidates = self.runs if self.method == "steady-state" else self.population
        if (candidates or 1) * (self.episodes or 1) > MAX_GENERATION:
            raise InputError(
                f"{candidates:,} candidates of {self.episodes:,} episodes each are too many: "
                f"a generation can fly {MAX_GENERATION:,} episodes"
            )
        if self.method == "eant" and self.network in ("dense", "recurrent"):
            raise InputError(f"eant grows its own hidden units, and takes no {self.network} network")
        if self.network in _OWN_TOPOLOGY and self.start not in (None, "baseline", "zero"):
            raise InputError(f"the {self.network} network can start only from baseline or zero")

    def completed(self, uncertain: bool) -> Self:
        """This plan with its defaults filled in."""
        paper = self.method == "steady-state"
        start = self.start or ("baseline" if paper or self.network in _OWN_TOPOLOGY else "lqg")
        network = self.network
        if network is None and start in ("baseline", "zero"):
            network = "expert" if paper else "linear"
        effort = _EFFORTS[self.method][uncertain]._asdict()
        if start == "lqg" and not uncertain:  # which is then close to the optimum already
            effort["evaluations"] //= 4
        chosen = {name: getattr(self, name) or default for name, default in effort.items()}
        return replace(self, start=start, network=network, **chosen)


def first_prototype(plan: Plan, objective: Objective, generator: np.random.Generator) -> Prototype:
    """The network that a completed plan starts from."""
    linearise(objective.ordinary(4, np.random.default_rng(0)))  # refuses a vehicle that cannot hover
    if isinstance(plan.start, Prototype):
        prototype = plan.start
    elif isinstance(plan.start, Network):
        prototype = Prototype.all_free(plan.start)
    elif plan.start == "lqg":
        prototype = lqg_prototype(objective.model, objective.vehicles)
    else:
        build = _OWN_TOPOLOGY.get(plan.network or "", linear_network)
        prototype = Prototype.all_free(build(plan.start == "baseline"))
    if plan.network in ("dense", "recurrent"):
        prototype = with_hidden_layer(prototype, plan.hidden, plan.network == "recurrent", generator)
    if plan.method != "eant" and not 0 < len(prototype.free) <= MAX_GENES:
        raise InputError(f"the network has {len(prototype.free)} weights to evolve; 1 to {MAX_GENES} can be")
    return prototype
