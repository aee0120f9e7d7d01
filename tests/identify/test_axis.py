"""The pieces of the estimator, each against an independent account of the same thing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_toeplitz
from scipy.signal import lfilter

from hilkit.errors import InputError
from hilkit.identify import recursive
from hilkit.identify.axis import DRAG, GAIN, MEMORY, ORDER, RATIO, equation, filters, whitener
from hilkit.identify.belief import prior_axes, unknowns_of
from hilkit.identify.excitation import KINDS, make_excitation
from hilkit.identify.samples import sample
from hilkit.identify.sums import WIDTH, gram_of
from hilkit.sim.predict import parameter_vector
from hilkit.sim.vehicle import TEMPEST
from tests.identify.flights import flight

CALM = TEMPEST.fixing(**{f"{axis}_gust": 0.0 for axis in "uvwpqr"})


@pytest.mark.parametrize("latency", [0.0, 0.07, 0.1, 0.19])
def test_the_equations_follow_the_simulator(latency):
    servos = CALM.fixing(dead_band=0.005, cyclic_coupling=0.1, aileron_offset=0.01)
    truth = servos.fixing(latency=latency, wind_u=4.0, wind_v=-3.0, p_drag=15.0, collective_offset=0.02)
    samples, axes = sample([flight(truth, 20)], servos), prior_axes(servos, {})
    for index, rows in enumerate(samples.axes):
        unknowns = unknowns_of(index, parameter_vector(truth), parameter_vector(servos))
        weights = np.empty(rows.columns.shape[1])
        equation(axes[index], unknowns, unknowns[GAIN], float(round(latency * 100)), weights)
        # A velocity needs the attitude between two rows. One fresh gust moves it by 0.008 m/s or more.
        assert (rows.columns @ weights).std() < (1e-3 if index < 3 else 1e-12)
        assert abs((rows.columns @ weights).mean()) < 1e-4


@given(st.floats(0.1, 30), st.floats(0.05, 0.95), st.floats(0, 6))
def test_the_whitener_solves_the_yule_walker_equations(drag, memory, ratio):
    unknowns, taps = np.zeros(7), np.empty(ORDER + 1)
    unknowns[[DRAG, MEMORY, RATIO]] = drag, memory, ratio
    variance = whitener(prior_axes(TEMPEST, {})[3], unknowns, taps)
    decay, covariances = (1 - drag / 100) ** 10, memory ** np.arange(ORDER + 1) / (1 - memory**2)
    covariances[:2] += np.expm1(ratio) * np.array([1 + decay**2, -decay])
    assert -taps[1:] == pytest.approx(solve_toeplitz(covariances[:-1], covariances[1:]), abs=1e-9)
    assert variance == pytest.approx(taps @ covariances)


def test_lagged_sums_give_the_gram_matrix_of_the_filtered_rows():
    generator, track = np.random.default_rng(0), np.zeros(1, recursive.TRACK)[0]
    rows, coefficients = generator.normal(size=(40, WIDTH)), generator.normal(size=WIDTH)
    track["recent"] = rows[::-1][: ORDER + 1]
    track["products"] = [rows[back:].T @ rows[: len(rows) - back] for back in range(ORDER + 1)]
    bank = filters(prior_axes(TEMPEST, {})[3])
    errors = (lfilter(taps, 1, rows @ coefficients) for taps in bank[1:])
    signals = np.column_stack([lfilter(bank[0], 1, rows, axis=0), *errors])
    assert gram_of(track, bank, coefficients) == pytest.approx(signals.T @ signals, abs=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_excitation_is_seeded_bounded_and_reaches_every_action(kind):
    excitation = make_excitation(kind, 0.05, seed=3)
    signal = excitation.over(15_000)
    assert np.array_equal(signal, make_excitation(kind, 0.05, seed=3).over(15_000))
    assert not np.array_equal(signal, make_excitation(kind, 0.05, seed=4).over(15_000))
    assert np.array_equal(excitation.at(14_999), signal[-1])
    assert abs(signal).max() <= 0.05 * (3 if kind == "noise" else 1) + 1e-12
    assert (signal.std(axis=0) > 0.01).all()
    assert abs(signal.mean(axis=0)).max() < 0.002


@pytest.mark.parametrize(("kind", "size"), [("hum", 0.02), ("noise", -1), ("noise", 2), ("noise", np.nan)])
def test_bad_excitation_is_refused(kind, size):
    with pytest.raises(InputError):
        make_excitation(kind, size)
