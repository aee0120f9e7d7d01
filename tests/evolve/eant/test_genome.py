import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilkit.errors import InputError
from hilkit.evolve.eant.correction import (
    BOUND,
    SIGNALS,
    corrected,
    corrected_weights,
    correction_breeder,
    no_correction,
)
from hilkit.evolve.eant.genome import Genome, Kind, parse_genome
from hilkit.evolve.eant.variation import Variation, new_breeder
from hilkit.policy.baseline import baseline_network
from hilkit.policy.forward import forward
from hilkit.policy.network import Activation
from hilkit.policy.policy import Policy
from hilkit.policy.runner import PolicyRunner
from tests.networks import random_network

VECTOR = "N0/2(.6) N1/2(.8) N3/2(.9) I0(.1) I1(.4) I1(.5) N2/5(.2) F3(.3) I0(.7) I1(.8) R0(.2) B(3)"
RESTLESS = Variation(structural=0.5, max_step_size=0.3)
seeds = st.integers(0, 2**32)


def by_stack(genome, sequence, activation=np.tanh):
    """The textbook evaluation, right to left on a stack, from nothing but the list of genes."""
    genes, memory, results = genome.structure.genes, {}, []

    def end_of(start):
        totals = np.cumsum([1 - gene.arity for gene in genes[start:]])
        return start + 1 + int(np.argmax(totals == 1))

    def evaluate(start, stop, inputs, values):
        stack = []
        for gene, weight in zip(genes[start:stop][::-1], genome.weights[start:stop][::-1], strict=True):
            if gene.kind == "N":
                value = values[gene.number] = activation(sum(stack.pop() for _ in range(gene.arity)))
            elif gene.kind == "F":
                source = next(at for at, other in enumerate(genes) if other[:2] == ("N", gene.number))
                evaluate(source, end_of(source), inputs, values)
                value = values[gene.number]
            elif gene.kind == "R":
                value = memory.get(gene.number, 0.0)
            else:
                value = inputs[gene.number] if gene.kind == "I" else 1.0
            stack.append(weight * value)
        return stack[::-1]

    for inputs in sequence:
        values = {}
        results.append(evaluate(0, len(genes), inputs, values))
        memory = values
    return np.array(results)


def by_kernel(network, sequence):
    state, results = None, []
    for inputs in sequence:
        outputs, state = forward(network, inputs, state)
        results.append(outputs[0])
    return np.array(results)


def grown(breeder, generations=12):
    """A population with hidden neurons and both kinds of jumper."""
    population = [breeder.fresh() for _ in range(3)]
    for _ in range(generations):
        population = [breeder.offspring(population) for _ in range(3)]
    return population


@pytest.mark.parametrize(
    ("activation", "function", "expected"),
    [
        (Activation.LINEAR, float, [1.014, 0.40056]),
        (Activation.TANH, np.tanh, [0.3913229613565932, 0.11798552468976746]),
    ],
)
def test_the_test_vector(activation, function, expected):
    genome, calls = parse_genome(VECTOR, 2, activation), [(1, 1), (0, 0)]
    assert by_stack(genome, calls, function)[:, 0] == pytest.approx(expected, rel=1e-14)
    assert by_kernel(genome.network, calls)[:, 0] == pytest.approx(expected, abs=1e-6)


@given(seeds, st.integers(1, 4), st.integers(1, 3))
def test_offspring_are_valid_and_their_networks_equal_a_direct_evaluation(seed, inputs, outputs):
    breeder = new_breeder(inputs, outputs, seed, RESTLESS)
    sequence = breeder.random.normal(size=(5, inputs))
    for genome in grown(breeder):
        genes = genome.structure.genes
        assert sum(1 - gene.arity for gene in genes) == outputs
        assert len(genes) == len(genome.weights) == len(genome.step_sizes) <= 60
        assert len(genome.structure.positions) == len(genes), "a link is there twice"
        assert np.all((genome.step_sizes >= 0.01) & (genome.step_sizes <= 0.3))
        assert str(parse_genome(str(genome), inputs)) == str(genome)
        assert by_kernel(genome.network, sequence) == pytest.approx(by_stack(genome, sequence), abs=1e-4)


def test_every_kind_of_gene_arises_and_jumpers_are_also_lost():
    breeder = new_breeder(2, 2, 1, RESTLESS)
    genome = grown(breeder, 40)[0]
    assert {gene.kind for gene in genome.structure.genes} == set(Kind)
    for neuron in list(genome.structure.neurons) * 20:
        genome = breeder.remove_jumper(genome, neuron)
    assert {gene.kind for gene in genome.structure.genes} == {Kind.NEURON, Kind.INPUT, Kind.BIAS}


@given(seeds, st.sampled_from(["add_link", "add_neuron"]))
def test_new_structure_leaves_behaviour_unchanged(seed, mutation):
    breeder = new_breeder(3, 2, seed, Variation(structural=0.5, max_genes=1000))
    before, sequence = grown(breeder, 6)[0], breeder.random.normal(size=(5, 3))
    after = before
    for neuron in before.structure.neurons:
        after = getattr(breeder, mutation)(after, neuron)
    assert len(after) > len(before)
    assert np.array_equal(by_stack(after, sequence), by_stack(before, sequence))


@given(seeds)
def test_crossover_mixes_only_matching_genes(seed):
    breeder = new_breeder(3, 2, seed, RESTLESS)
    first, second = grown(breeder)[0], grown(breeder)[0]
    children = [breeder.cross(first, second) for _ in range(30)]
    assert set(first.structure.neurons) & set(second.structure.neurons) == {0, 1}, "ids are unique"
    for key, here in first.structure.positions.items():
        expected = {(first.weights[here], first.step_sizes[here])}
        if (there := second.structure.positions.get(key)) is not None:
            expected.add((second.weights[there], second.step_sizes[there]))
        assert {(child.weights[here], child.step_sizes[here]) for child in children} == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "ends before"),
        ("N0/2(1) I0(1)", "ends before"),
        ("I0(1)", "no neuron"),
        ("N0/0(1)", "no children"),
        ("N0/1(1) N0/1(1) B(1)", "repeated"),
        ("N0/1(1) I2(1)", "cannot read I2"),
        ("N0/1(1) F0(1)", "cannot read F0"),
        ("N0/1(1) F1(1) N1/1(1) F0(1)", "cannot read F1"),
        ("N0/1(1) R7(1)", "cannot read R7"),
        ("N0/1(nan) B(1)", "not a gene"),
        ("N0/1(1e999) B(1)", "not a gene"),
    ],
)
def test_a_malformed_genome_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_genome(text, 2)


@given(seeds)
def test_a_correction_starts_at_nothing_and_stays_within_its_bound(seed):
    random, base = np.random.default_rng(seed), random_network(seed)
    sequence, wild = random.normal(size=(4, 16)), grown(correction_breeder(random))[0]
    plain = by_kernel(base, sequence)
    assert np.array_equal(by_kernel(corrected(base, no_correction()), sequence), plain)
    huge = Genome(wild.structure, wild.weights * 1000, wild.step_sizes)
    change = by_kernel(corrected(base, huge), sequence) - plain
    assert np.abs(change).max() == pytest.approx(BOUND, abs=1e-3)
    rows = corrected_weights(corrected(base, wild), wild.structure, huge.weights[None])
    assert np.array_equal(rows[0], corrected(base, huge).weights)


def test_a_grown_correction_runs_alike_in_onnxruntime():
    random = np.random.default_rng(3)
    network = corrected(baseline_network(), grown(new_breeder(len(SIGNALS), 4, random, RESTLESS))[0])
    assert network.topology.states > 0
    runner, sequence = PolicyRunner(Policy.from_network(network, "grown")), random.normal(0, 0.1, (20, 16))
    actions = [runner.act(inputs[:12], inputs[12:]) for inputs in sequence]
    assert actions == pytest.approx(by_kernel(network, sequence), abs=1e-5)
