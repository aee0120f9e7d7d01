import json

import numpy as np
import pytest
from scipy import stats

from hilkit.errors import InputError
from hilkit.evolve.eant.correction import TASK
from hilkit.evolve.eant.estimate import Estimate, sequential_bound
from hilkit.evolve.eant.offline import OfflineEant
from hilkit.evolve.eant.online import online_eant
from hilkit.evolve.eant.paper import PaperOnlineEant
from hilkit.evolve.eant.population import load_population, save_population
from hilkit.evolve.eant.variation import Variation, new_breeder


def closeness(genome, target=0.5):
    """A fitness that peaks at -10, when the weights of the inputs are at the target."""
    places = [genome.structure.positions[0, "I", index] for index in range(2)]
    return -10 - 10 * float(np.square(genome.weights[places] - target).sum())


def run(search, evaluations, fitness):
    earned = []
    for _ in range(evaluations):
        earned.append(fitness(search.ask()))
        search.tell(earned[-1])
    return np.array(earned)


def test_an_estimate_agrees_with_scipy():
    samples, estimate = np.random.default_rng(0).normal(3, 2, 50), Estimate()
    for sample in samples:
        estimate.add(sample)
    assert (estimate.mean, estimate.error) == pytest.approx((samples.mean(), stats.sem(samples)))


def test_repeated_t_tests_kill_too_many_and_the_sequential_bound_does_not():
    samples = np.random.default_rng(0).normal(-50, 35, (2000, 100))
    paper = PaperOnlineEant(new_breeder(1, 1, 0))
    paper.threshold = -50

    def killed(row):
        estimate = Estimate()
        for sample in row.tolist():
            estimate.add(sample)
            if paper.likely_worse(estimate) or paper.accurately_estimated(estimate):
                break
        return paper.likely_worse(estimate)

    assert 0.15 < np.mean([killed(row) for row in samples]) < 0.25
    lowest = (samples + 50).cumsum(axis=1).min(axis=1)
    assert 0.03 < np.mean(lowest < -sequential_bound(35, 100, 0.05)) < 0.06


def test_algorithm_1_keeps_twenty_adolescents_and_the_ten_newest_matures():
    search, noise, joined = PaperOnlineEant(new_breeder(2, 1, 0)), np.random.default_rng(0), []
    for _ in range(4000):
        threshold = search.threshold
        search.tell(closeness(search.ask()) + noise.normal())
        if search.promotions > len(joined):
            joined.append(search.matures[-1])
            assert joined[-1].fitness.count >= 10 and joined[-1].fitness.mean > threshold
    assert len(search.adolescents) == 20 and len(joined) > 10
    assert list(search.matures) == joined[-10:]
    assert search.threshold == pytest.approx(np.mean([one.fitness.mean for one in joined[-10:]]))
    assert closeness(search.best) > -11


def test_luck_ratchets_the_papers_threshold_but_not_the_improved_one():
    noise = np.random.default_rng(0)
    paper, improved = PaperOnlineEant(new_breeder(2, 1, 0)), online_eant(2, 1, 0)
    for search in (paper, improved):
        run(search, 6000, lambda genome: noise.normal(-50, 10))
    assert paper.threshold > -47
    assert improved.threshold == pytest.approx(-50, abs=2)


def test_only_the_improved_method_recovers_when_conditions_worsen():
    noise = np.random.default_rng(0)
    paper, improved = PaperOnlineEant(new_breeder(2, 1, 0)), online_eant(2, 1, 0)
    for search in (paper, improved):
        run(search, 4000, lambda genome: closeness(genome) + noise.normal())
        run(search, 4000, lambda genome: closeness(genome, -0.5) - 20 + noise.normal())
    assert closeness(paper.best, -0.5) < -20
    assert closeness(improved.best, -0.5) > -11
    assert improved.restarts == 1


def test_situations_take_luck_out_of_the_threshold():
    random, search = np.random.default_rng(0), online_eant(2, 1, 0)
    for luck in random.uniform(-100, 100, 5000):
        search.tell(closeness(search.ask()) + luck, [luck, 7.0])
    assert closeness(search.best) > -11


@pytest.mark.parametrize("search", [PaperOnlineEant(new_breeder(2, 1, 0)), online_eant(2, 1, 0)])
def test_misuse_is_refused_and_loses_nothing(search):
    with pytest.raises(ValueError, match="follow ask"):
        search.tell(1.0)
    genome = search.ask()
    with pytest.raises(ValueError, match="finite"):
        search.tell(float("nan"))
    assert search.ask() is genome


def test_offline_eant_climbs_and_resumes_exactly():
    def generations(search, count):
        for _ in range(count):
            search.tell([closeness(genome) for genome in search.ask()])
        return search

    whole = generations(OfflineEant(new_breeder(2, 1, 0, Variation(structural=0.3))), 20)
    resumed = OfflineEant(new_breeder(2, 1, 99, Variation(structural=0.3)))
    resumed.restore(json.loads(json.dumps(whole.state())))
    assert generations(resumed, 20).state() == generations(whole, 20).state()
    assert closeness(whole.best) > -10.01


def test_a_population_comes_back_exactly(tmp_path):
    breeder = new_breeder(3, 2, 0, Variation(structural=1))
    genomes = [breeder.offspring([breeder.offspring([breeder.fresh()])]) for _ in range(4)]
    save_population(genomes, tmp_path / "saved.json")
    for saved, loaded in zip(genomes, load_population(tmp_path / "saved.json"), strict=True):
        assert loaded.structure.genes == saved.structure.genes
        assert np.array_equal(loaded.weights, saved.weights)
        assert np.array_equal(loaded.step_sizes, saved.step_sizes)


def test_the_stored_sample_opens(data):
    assert [genome.structure.outputs for genome in load_population(data / "eant/population.json", TASK)] == [
        4,
        4,
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_population_saved_by_an_editor_opens(data, tmp_path, encoding):
    (tmp_path / "edited.json").write_text(
        (data / "eant/population.json").read_text(), encoding, newline="\r\n"
    )
    assert len(load_population(tmp_path / "edited.json", TASK)) == 2


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format_version": 1', '"format_version": 2', "newer hilkit"),
        ("hilkit-population", "other", "lacks"),
        (TASK, "chess", "bred for 'chess'"),
        ("tanh", "cosine", "activation"),
        ("I1(", "I99(", "cannot read I99"),
        ('"step_sizes": [', '"step_sizes": [NaN,', "step size"),
        ('"genes"', '"jeans"', "needs its"),
        ('"genomes": [', '"genomes": ' + "[" * 100_000, "not JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_a_damaged_population_is_refused(data, tmp_path, old, new, cause):
    (tmp_path / "bad.json").write_text((data / "eant/population.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        load_population(tmp_path / "bad.json", TASK)


def test_a_spell_of_equal_failures_tries_strangers_and_spares_the_matures():
    noise, search, tried = np.random.default_rng(0), online_eant(2, 1, 0), set()
    run(search, 3000, lambda genome: closeness(genome) + noise.normal())
    for _ in range(50):
        tried.add(search.ask())
        search.tell(-500)
    assert len(tried) > 45 and search.restarts == 0
    assert closeness(search.best) > -11
