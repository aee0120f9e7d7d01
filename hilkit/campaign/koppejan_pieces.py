"""The pieces of the Koppejan and Whiteson campaign that fit models, or evolve with hilkit's own methods."""

import time
from functools import partial

import numpy as np

from hilkit.campaign.flights import episodes_of, fly_policy
from hilkit.campaign.pieces import Arrays
from hilkit.evolve.eant.correction import corrected, correction_breeder
from hilkit.evolve.eant.genome import Genome
from hilkit.evolve.eant.offline import OfflineEant
from hilkit.evolve.networks import PAPER_INPUTS, single_layer_network
from hilkit.evolve.objective import Objective
from hilkit.evolve.plan import Plan
from hilkit.evolve.run import evolve
from hilkit.evolve.steady_state import Settings, SteadyState
from hilkit.identify.paper import evolve_on_one_step, evolve_on_reward, regress
from hilkit.kernel.lanes import from_blocks
from hilkit.logs.table import FlightTable, simulated_table
from hilkit.policy.network import BIAS, SLOT, Network, NetworkBuilder
from hilkit.sim import rows
from hilkit.sim.conditions import draw_episodes, model_of
from hilkit.sim.fleet import Fleet
from hilkit.state import EPISODE_STEPS, Array


def _record(network: Network, weights: Array, episodes: Array) -> list[FlightTable]:
    """Each episode as the batch kernel flies it, up to its crash if it has one."""
    fleet = Fleet(episodes)
    observations = np.empty((fleet.count, EPISODE_STEPS, 12), np.float32)
    actions = np.empty((fleet.count, EPISODE_STEPS, 4), np.float32)
    for step in range(EPISODE_STEPS):
        observations[:, step] = fleet.observations
        fleet.fly(network, 1, weights)
        actions[:, step] = from_blocks(fleet.blocks[:, rows.SENT : rows.SENT + 4], fleet.count)
    flights = zip(observations, actions, fleet.steps, strict=True)
    return [simulated_table(seen[:steps], sent[:steps]) for seen, sent, steps in flights]


def fit_models(
    kind: str,
    method: str,
    network: Network,
    weights: Array,
    aircraft: Array,
    settings: Settings,
    seed: list[int],
) -> Arrays:
    """Fit each aircraft to its first episodes, which `weights` [aircraft, episodes, links] flew.

    Returns the `models` as an episode table, and the core `seconds` that each fit took.
    """
    count = weights.shape[1]
    flights = _record(network, np.concatenate(weights), episodes_of(aircraft, count).ravel())
    cases = [flights[first : first + count] for first in range(0, len(flights), count)]
    search = partial(SteadyState, generator=np.random.default_rng(seed), settings=settings)
    start = time.thread_time()
    if method == "regression":
        models = [regress(case, kind) for case in cases]
    elif method == "one-step":
        models = evolve_on_one_step(cases, kind, search)
    else:
        policies = [network.with_weights(row) for row in weights[0]]
        models = evolve_on_reward(cases, policies, kind, search, threads=1)
    seconds = np.full(len(cases), (time.thread_time() - start) / len(cases))
    tables = [draw_episodes(model, 1, [*seed, number]) for number, model in enumerate(models)]
    return {"models": np.concatenate(tables), "seconds": seconds}


def _on_paper_inputs(network: Network) -> Network:
    """The network with zero in place of the rates and the last action, which the paper's do not read."""
    builder = NetworkBuilder(network.topology.states)
    zero = builder.node([(BIAS, 0.0)])
    inputs = [slot if name in PAPER_INPUTS else zero for name, slot in SLOT.items()]
    return builder.build(*builder.embed(network, inputs, builder.state))


def grow_topology(
    paper_inputs: bool, training: Array, own: int, generations: int, episodes: int, seed: list[int]
) -> Arrays:
    """Let EANT grow a correction to the baseline in one training wind, and fly it in them all."""
    plan, generator = Plan("eant").completed(uncertain=False), np.random.default_rng(seed)
    assert plan.steps and plan.episodes and plan.population
    objective = Objective(model_of(training[own]), plan.steps, threads=1)
    search, baseline = OfflineEant(correction_breeder(generator), plan.population), single_layer_network()

    def network_of(genome: Genome) -> Network:
        return _on_paper_inputs(corrected(baseline, genome)) if paper_inputs else corrected(baseline, genome)

    for _ in range(generations):
        trial = objective.draw(plan.episodes, generator)
        search.tell([-objective.costs(network_of(genome), trial)[0] for genome in search.ask()])
    return fly_policy(network_of(search.best), training, episodes) | {"genes": np.array(len(search.best))}


def evolve_default(training: Array, own: int, evaluations: int | None, episodes: int) -> Arrays:
    """Do what `hilkit evolve` does in one training wind, and fly the result in them all."""
    plan = Plan(evaluations=evaluations, final_episodes=0)
    return fly_policy(evolve(model_of(training[own]), plan, threads=1).network, training, episodes)
