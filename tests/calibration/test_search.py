"""The three schemes on functions whose answers are known."""

import numpy as np
import pytest
from scipy import signal

from benchmarks.calibration_search import (
    ackley,
    correlated_gaussian,
    rosenbrock,
    shifted_and_rotated,
    twisted_gaussian,
    two_modes,
)
from fieldsteps import InputError
from fieldsteps.calibration import minimize, sample
from fieldsteps.calibration.engine.search import dream, jumps, sp_uci
from fieldsteps.calibration.engine.search.chains import effective_size, minimum_samples
from fieldsteps.calibration.engine.search.emulator import EmulatorGuide
from fieldsteps.calibration.engine.search.jumps import Chains
from fieldsteps.calibration.engine.search.peaks import PeakGuide
from fieldsteps.calibration.engine.search.problem import Problem

SCHEMES = ["sp-uci", "cma-es"]


def normal(points):
    return -0.5 * (points**2).sum(axis=1)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(("function", "reach"), [(rosenbrock, 5), (ackley, 32)])
def test_optimisers_solve_hard_functions(scheme, function, reach):
    f, optimum = shifted_and_rotated(function, reach, seed=3)
    found = minimize(f, [(-reach, reach)] * 8, scheme, vectorized=True, restarts=2)
    assert found.converged
    np.testing.assert_allclose(found.x, optimum, atol=1e-4)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_optimisers_respect_bounds_and_constraints(scheme):
    seen = []

    def f(x):
        seen.append(x)
        return np.nan if x[0] > 8 else (x[0] - 3) ** 2 + (x[1] + 5) ** 2

    options = {"plausible": [(-2, 1), (0, 4)], "valid": lambda x: x[0] < 2 or x[0] > 6}
    found = minimize(f, [(-np.inf, 10), (-1, 10)], scheme, restarts=1, **options)
    np.testing.assert_allclose(found.x, [2, -1], atol=0.01)
    assert found.nfev == len(seen)
    assert all(x[1] >= -1 and not 2 <= x[0] <= 6 for x in seen)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_seed_fixes_the_search_and_a_budget_ends_it(scheme):
    def run(seed):
        return minimize(
            rosenbrock, [(-5, 5)] * 4, scheme, seed, vectorized=True, max_evaluations=500
        )

    assert run(1).fun == run(1).fun != run(2).fun
    assert not run(1).converged


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("limit", [1, 37, 1000])
def test_max_evaluations_holds_even_below_one_population(scheme, limit):
    values = []

    def f(points):
        values.extend(rosenbrock(points))
        return rosenbrock(points)

    found = minimize(f, [(-5, 5)] * 25, scheme, vectorized=True, max_evaluations=limit)
    assert len(values) == found.nfev == found.history[-1, 0] == limit
    assert (found.ending, found.fun) == ("max_evaluations", min(values))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_patience_ends_only_a_search_that_gains_nothing(scheme):
    def run(start):
        options = {"start": start, "tolerance": 1e-3, "patience": 500, "vectorized": True}
        return minimize(lambda x: 1 - normal(x), [(-5, 5)] * 4, scheme, **options)

    from_the_best, from_afar = run([0] * 4), run([4] * 4)
    assert (from_the_best.ending, from_the_best.converged) == ("no gain", True)
    assert from_the_best.nfev < 800
    assert from_afar.fun < 1.002


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(("f", "least"), [(lambda x: abs(x[0] - 0.3), 0), (lambda x: 7, 7)])
def test_one_parameter_and_flat_functions_end(scheme, f, least):
    found = minimize(f, [(0, 1)], scheme, restarts=0)
    assert found.converged
    assert found.fun == pytest.approx(least, abs=1e-6)


@pytest.mark.parametrize("scheme", ["sp-uci", "cma-es"])
def test_tiny_values_narrow_constraints_and_minus_infinity(scheme):
    def run(f, **options):
        return minimize(f, [(-1, 2)] * 2, scheme, restarts=0, max_evaluations=2000, **options)

    np.testing.assert_allclose(run(lambda x: 1e-20 * ((x - 0.5) ** 2).sum()).x, 0.5, atol=1e-4)
    narrow = run(lambda x: x @ x, valid=lambda x: abs(x[0] - x[1] - 0.5) < 0.004)
    np.testing.assert_allclose(narrow.x, [0.248, -0.248], atol=1e-3)
    assert run(lambda x: -np.inf if x[0] > 1 else -x[0]).x[0] > 1


def test_complexes_advance_in_full_batches():
    sizes = []
    minimize(lambda x: sizes.append(len(x)) or rosenbrock(x), [(-5, 5)] * 6, vectorized=True)
    assert np.median(sizes) == 12


def test_a_flattened_complex_regains_its_dimensions():
    random = np.random.default_rng(0)
    problem = Problem(lambda x: ((x - [3, -3, 3, -3]) ** 2).sum(1), [(-9, 9)] * 4, None, None, True)
    points = random.normal(size=(1, 9, 1)) * np.ones(4)
    sp_uci._restore_dimensions(problem, random, points, problem(points[0])[None])
    assert np.linalg.matrix_rank(points[0]) > 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bounds": [(1, 0)]}, "low below high"),
        ({"bounds": [0, 1]}, "pair"),
        ({"bounds": [(0, np.inf)]}, "plausible"),
        ({"plausible": [(0, 2)]}, "inside"),
        ({"start": [4]}, "start"),
        ({"scheme": "dream"}, r"sample\(\)"),
        ({"complexes": 0}, "complexes"),
        ({"max_evaluations": None}, "max_evaluations"),
        ({"valid": lambda x: False}, "valid"),
        ({"vectorized": True}, "one for each row"),
    ],
)
def test_bad_arguments_are_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        minimize(np.sum, **{"bounds": [(0, 1)]} | arguments)


def test_dream_recovers_a_correlated_gaussian():
    sizes, mean = np.array([1, 0.001, 5, 2, 1, 3]), np.arange(6.0)
    correlation = 0.8 ** np.abs(np.subtract.outer(range(6), range(6)))
    precision = np.linalg.inv(correlation)

    def log_density(points):
        scaled = (points - mean) / sizes
        return -0.5 * (scaled @ precision * scaled).sum(axis=1)

    runs = [sample(log_density, [(-40, 40)] * 6, seed, vectorized=True) for seed in range(8)]
    assert {run.verdict for run in runs} == {"success"}
    assert all(6000 <= len(run.samples) <= 12_000 and run.r_hat.max() < 1.2 for run in runs)
    scaled = (np.vstack([run.samples for run in runs]) - mean) / sizes
    np.testing.assert_allclose(scaled.mean(axis=0), 0, atol=0.08)
    np.testing.assert_allclose(np.cov(scaled.T), correlation, atol=0.1)


@pytest.mark.parametrize(("size", "degrees", "seed"), [(10, 5, 3), (10, 0, 3), (2, 45, 0)])
def test_chains_that_agree_on_part_of_a_bent_ridge_are_no_success(size, degrees, seed):
    density = twisted_gaussian(size, degrees=degrees)
    found = density.sample(seed, generations=2)
    assert found.r_hat.max() < 1.2
    assert len(found.samples) >= minimum_samples(size)
    assert found.verdict == "partial"


def test_a_long_tail_succeeds_once_its_spread_is_known():
    density = twisted_gaussian(2, twist=0.01, degrees=20)
    found = density.sample(0)
    assert found.verdict == "success"
    assert max(density.errors(found.samples)) < 0.1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("share", "width"), [(2 / 3, 1), (0.5, 0.5), (0.5, 0.3), (0.5, 0.2), (0.2, 1.5)]
)
def test_dream_weighs_two_distant_peaks(share, width, seed):
    found = two_modes(share=share, width=width).sample(seed)
    assert found.verdict == "success"
    assert (found.samples.mean(axis=1) > 0).mean() == pytest.approx(share, abs=0.06)


def test_the_shares_of_two_peaks_are_unbiased_and_as_precise_as_is_claimed():
    density = two_modes(2, share=0.5, width=0.02)
    shares = [(density.sample(seed).samples[:, 0] > 0).mean() for seed in range(12)]
    # A success has 400 effective samples, so a share's standard error is 0.025 at most.
    assert np.mean(shares) == pytest.approx(0.5, abs=0.02)
    assert np.std(shares) < 0.035


def beside_a_normal(centre, width, share):
    """The log density of a standard normal, mixed with a narrower one."""

    def log_density(x):
        narrow = normal((x - centre) / width) - len(centre) * np.log(width)
        return np.logaddexp(normal(x) + np.log(1 - share), narrow + np.log(share))

    return log_density


def test_a_narrow_peak_that_differs_in_one_parameter_is_found():
    density = beside_a_normal(np.r_[8, np.zeros(11)], 0.4, 0.2)
    found = sample(density, [(-14, 14)] * 12, vectorized=True)
    assert (found.samples[:, 0] > 5).mean() == pytest.approx(0.2, abs=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_a_spike_on_top_of_a_peak_is_weighed_or_is_no_success(seed):
    density = beside_a_normal(np.zeros(10), 0.1, 0.5)
    found = sample(density, [(-5, 5)] * 10, seed, vectorized=True, generations=1)
    share = (np.linalg.norm(found.samples, axis=1) < 0.7).mean()
    assert found.verdict != "success" or share == pytest.approx(0.5, abs=0.1)


def test_more_peaks_than_the_scouts_can_list_are_no_success():
    found = sample(lambda x: 8 * np.cos(x).sum(axis=1), [(-22, 22)] * 2, vectorized=True)
    assert found.verdict == "partial"


def test_a_peak_that_the_chains_never_visit_is_no_success(monkeypatch):
    monkeypatch.setattr(PeakGuide, "share", 0)
    found = two_modes(share=0.5, width=0.5).sample(0)
    assert (found.samples.mean(axis=1) < 0).all()
    assert found.verdict == "partial"


def test_peaks_against_bounds_are_weighed_too():
    found = sample(lambda x: np.logaddexp(-x[0], np.log(6) + 2 * (x[0] - 40)), [(0, 40)])
    assert (found.samples > 20).mean() == pytest.approx(0.75, abs=0.06)


def test_dream_recovers_a_gaussian_in_a_hundred_dimensions():
    density = correlated_gaussian()
    # The worst of 100 means is out by up to 4 standard errors, so a tolerance of 0.25 needs about
    # 250 effective samples. Sixteen chains give fewer, and missed it with two of four seeds.
    found = density.sample(0, chains=32, generations=1.5)
    assert found.verdict == "partial"  # success takes a million samples, as the benchmark does
    assert max(density.errors(found.samples)) < 0.25
    standard_errors = density.deviation / np.sqrt(found.effective_size)
    assert (abs(found.samples.mean(axis=0) - density.mean) < 4 * standard_errors).all()
    assert (abs(found.samples.std(axis=0) - density.deviation) < 4 * standard_errors / 2**0.5).all()


def test_snooker_jumps_alone_keep_the_density(monkeypatch):
    monkeypatch.setattr(jumps, "_SNOOKER_SHARE", 1)
    found = sample(normal, [(-9, 9)] * 5, vectorized=True)
    np.testing.assert_allclose(found.samples.std(axis=0), 1, atol=0.1)


def test_emulated_jumps_cross_a_thin_curved_posterior():
    """The truth is the posterior on a fine grid. No parabola in either parameter is the arc."""

    def residuals(points):
        x, y = points.T
        return np.column_stack([30 * (np.hypot(x, y) - 1), x - 1, np.full(len(x), 10)])

    random = np.random.default_rng(0)
    guide = EmulatorGuide(residuals, 100, random)
    grid = np.mgrid[-2:2:0.005, -2:2:0.005].reshape(2, -1).T
    weights = (residuals(grid) ** 2).sum(axis=1) ** -50 * np.exp(normal(grid))
    problem = Problem(guide.cost, [(-6, 6)] * 2, None, None, True)
    starts = random.normal(size=(32, 2))
    chains = Chains(problem, random, starts, problem(starts))
    found = dream.run_chains(chains, starts.copy(), 0.2, guide)
    assert found.verdict == "success"
    mean = np.average(grid, axis=0, weights=weights)
    np.testing.assert_allclose(found.samples.mean(axis=0), mean, atol=0.06)
    np.testing.assert_allclose(np.cov(found.samples.T), np.cov(grid.T, aweights=weights), atol=0.04)
    trial, log_ratio = guide.propose(found.samples)
    odds = np.exp(np.minimum(problem(found.samples) + log_ratio - problem(trial), 0))
    assert np.mean(odds * np.linalg.norm(trial - found.samples, axis=1)) > 0.3


def test_dream_is_unbiased_at_a_bound():
    runs = [sample(lambda x: -x[0], [(0, 30)], seed).samples for seed in range(10)]
    assert np.vstack(runs).mean() == pytest.approx(1, abs=0.08)


def test_dream_verdicts_follow_the_converged_count():
    assert [minimum_samples(m) for m in [1, 7, 25]] == [500, 7000, 50_000]
    runs = [sample(normal, [(-5, 5)] * 8, vectorized=True, generations=g) for g in [0.01, 0.07, 1]]
    assert [run.verdict for run in runs] == ["failed", "partial", "success"]
    assert len(runs[0].samples) == 160


def test_a_relapse_is_not_convergence(monkeypatch):
    checks = iter([1.1] * 6 + [1.5])
    monkeypatch.setattr(dream, "gelman_rubin", lambda *_: np.full(8, next(checks)))
    assert sample(normal, [(-5, 5)] * 8, vectorized=True, generations=0.07).verdict == "failed"


def test_effective_size_matches_theory_and_arviz():
    chains = signal.lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(4000, 8, 1)), 0)
    found = effective_size(chains)[0]
    assert found == pytest.approx(32_000 * 0.1 / 1.9, rel=0.15)
    arviz = pytest.importorskip("arviz_stats.base").array_stats
    assert found == pytest.approx(arviz.ess(chains[:, :, 0].T, method="mean"), rel=0.05)
