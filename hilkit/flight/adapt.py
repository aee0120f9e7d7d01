"""The adaptation strategies by name."""

from dataclasses import dataclass
from pathlib import Path

from hilkit.errors import InputError
from hilkit.flight.pilot import Strategy
from hilkit.policy.policy import Policy, load_policy

DEFAULT_IN_SIMULATION = "complete"


@dataclass(frozen=True)
class Adaptation:
    name: str = "off"
    one_shot: bool = False  # for wind and complete
    on_link: bool = False  # where a flight stack adds dynamics that the model lacks
    library: tuple[Policy, ...] = ()  # for select; by default robust and precise
    select_by: str = "trial"  # or model
    trial_seconds: float = 15.0
    population: Path | None = None  # for eant: a saved one to go on from

    def strategy(self) -> Strategy | None:
        if self.name == "off":
            return None
        if self.name in ("wind", "complete"):
            from hilkit.flight.model_based import ModelBased

            return ModelBased(self.name == "complete", not self.one_shot, caution=int(self.on_link))
        if self.name == "select":
            from hilkit.flight.select import SelectByModel, SelectByTrial

            library = self.library or (load_policy("robust"), load_policy("precise"))
            if self.select_by == "model":
                return SelectByModel(library)
            return SelectByTrial(library, round(10 * self.trial_seconds))
        if self.name == "eant":
            from hilkit.flight.eant import eant_strategy

            return eant_strategy(self.population)
        raise InputError(f"there is no adaptation named {self.name!r}")
