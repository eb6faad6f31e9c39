"""The three schemes: reliability on known functions and real wells, and DREAM beside emcee.

Run as ``python -m benchmarks.calibration_search [SECTION]...``.
"""

from collections.abc import Callable
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.calibration_data import WELLS, fit, pastas_model, read_well, read_wells
from benchmarks.timing import print_table, reference_folder, run_sections, time_call
from fieldsteps.calibration import minimize, sample
from fieldsteps.calibration.engine.posterior import sample_posterior
from fieldsteps.calibration.engine.search.chains import effective_size
from fieldsteps.calibration.engine.search.emulator import EmulatorGuide

OPTIMISERS = ["sp-uci", "cma-es"]
SEEDS = range(10)
LARGE_STRUCTURES = [
    ("Germany", "soil+crop+runoff+evaporation+threshold+snow"),
    ("Sweden_2", "auto"),
    ("Netherlands", "soil+deep+crop+runoff+evaporation+threshold+snow+undercatch"),
]


def rosenbrock(z):
    z = z + 1
    return (100 * (z[:, 1:] - z[:, :-1] ** 2) ** 2 + (1 - z[:, :-1]) ** 2).sum(axis=1)


def ackley(z):
    bowl, ripples = np.sqrt((z**2).mean(axis=1)), np.cos(2 * np.pi * z).mean(axis=1)
    return 20 + np.e - 20 * np.exp(-0.2 * bowl) - np.exp(ripples)


def shifted_and_rotated(function, reach, seed):
    """The function in eight dimensions, and the place of its minimum."""
    random = np.random.default_rng(seed)
    rotation = np.linalg.qr(random.normal(size=(8, 8)))[0]
    optimum = random.uniform(-reach / 2, reach / 2, 8)
    return lambda points: function((points - optimum) @ rotation), optimum


class Density(NamedTuple):
    """One of the three test cases of Vrugt (2016), with its true moments."""

    log_density: Callable
    plausible: list
    mean: np.ndarray
    deviation: np.ndarray

    def sample(self, seed, **options):
        bounds = [(-np.inf, np.inf)] * len(self.mean)
        options |= {"vectorized": True, "plausible": self.plausible}
        return sample(self.log_density, bounds, seed, **options)

    def errors(self, samples):
        """The worst errors of a mean and of a standard deviation, in true deviations."""
        means, deviations = samples.mean(axis=0) - self.mean, samples.std(axis=0) - self.deviation
        return [float(np.abs(error / self.deviation).max()) for error in [means, deviations]]


def twisted_gaussian(size=10, twist=0.1, degrees=0):
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))

    def log_density(x):
        along, across = cosine * x[:, 0] + sine * x[:, 1], cosine * x[:, 1] - sine * x[:, 0]
        straightened = across + twist * (along**2 - 100)
        return -0.5 * (along**2 / 100 + straightened**2 + (x[:, 2:] ** 2).sum(axis=1))

    variances = np.array([100, 1 + 2 * (100 * twist) ** 2])
    turned = np.sqrt(cosine**2 * variances + sine**2 * variances[::-1])
    return Density(
        log_density, [(-10, 10)] * size, np.zeros(size), np.r_[turned, np.ones(size - 2)]
    )


def two_modes(size=10, share=2 / 3, width=1):
    """A unit normal at -5, and one of this ``share`` of the mass and this ``width`` at 5."""

    def log_density(x):
        low = np.log(1 - share) - 0.5 * ((x + 5) ** 2).sum(axis=1)
        high = np.log(share / width**size) - 0.5 * (((x - 5) / width) ** 2).sum(axis=1)
        return np.logaddexp(low, high)

    mean = np.full(size, 10 * share - 5)
    deviation = np.sqrt(26 - share + share * width**2 - mean**2)
    return Density(log_density, [(-10, 10)] * size, mean, deviation)


def correlated_gaussian(size=100):
    """Variances of 1, 2, 3 and so on, with every correlation 0.5."""
    deviation = np.sqrt(np.arange(1, size + 1))

    def log_density(x):
        z = x / deviation
        return z.sum(axis=1) ** 2 / (size + 1) - (z**2).sum(axis=1)

    return Density(log_density, [(-5, 15)] * size, np.zeros(size), deviation)


def densities(_):
    def row(label, density, seeds):
        runs = []
        for seed in range(seeds):
            cost = time_call(lambda seed=seed: density.sample(seed))
            error = max(density.errors(cost.result.samples))
            runs.append([cost.result.verdict == "success", error, cost.result.nfev, cost.cpu])
        runs = np.array(runs)
        claimed = runs[runs[:, 0] > 0, 1]
        worst = claimed.max() if len(claimed) else "", runs[:, 1].max()
        return label, f"{len(claimed)} of {seeds}", *worst, *np.median(runs[:, 2:], axis=0)

    cases = [
        ("Twisted", twisted_gaussian(), 5),
        ("Twisted, turned by 5°", twisted_gaussian(degrees=5), 5),
        ("Two peaks", two_modes(), 10),
        ("Two peaks, one half as wide", two_modes(share=0.5, width=0.5), 10),
        ("Two peaks, one 0.3 as wide", two_modes(share=0.5, width=0.3), 10),
        ("Two peaks, one 0.2 as wide", two_modes(share=0.5, width=0.2), 10),
        ("Correlated, 100 dimensions", correlated_gaussian(), 1),
    ]
    print_table(
        "DREAM on the cases of Vrugt (2016). Errors of means and deviations are in true deviations",
        ["Density", "Successes", "Their worst error", "Any run's", "Evaluations", "CPU s"],
        (row(*case) for case in cases),
    )


def needles(_):
    """Two peaks of equal mass, anywhere in the box, are seldom as far apart as Vrugt's."""

    def verdict(size, width, seed):
        wide, narrow = np.random.default_rng([seed, 1]).uniform(-7, 7, (2, size))

        def log_density(x):
            tall = -0.5 * (((x - narrow) / width) ** 2).sum(axis=1) - size * np.log(width)
            return np.logaddexp(-0.5 * ((x - wide) ** 2).sum(axis=1), tall)

        found = sample(log_density, [(-10, 10)] * size, seed, vectorized=True)
        share = (np.linalg.norm(found.samples - narrow, axis=1) < 3 * width * size**0.5).mean()
        return "partial" if found.verdict != "success" else "right" if share > 0.4 else "lost"

    def row(size, width):
        verdicts = [verdict(size, width, seed) for seed in range(10)]
        return size, width, *map(verdicts.count, ["right", "partial", "lost"])

    cases = [(2, 0.01), (5, 0.2), (5, 0.1), (10, 0.5), (10, 0.3), (10, 0.2)]
    print_table(
        "A narrow peak beside one of width 1, both placed at random in a box 20 wide; 10 runs",
        ["Dimensions", "Width", "Success, with both", "No success", "Success, with one lost"],
        (row(*case) for case in cases),
    )


def functions(_):
    def row(scheme, function, reach):
        def solve(seed):
            f, _ = shifted_and_rotated(function, reach, seed)
            return minimize(f, [(-reach, reach)] * 8, scheme, seed, vectorized=True)

        cost = time_call(lambda: [solve(seed) for seed in SEEDS])
        solved = sum(found.fun < 1e-4 for found in cost.result)
        evaluations = int(np.mean([found.nfev for found in cost.result]))
        return scheme, function.__name__, solved, evaluations, cost.cpu / len(SEEDS)

    print_table(
        "Shifted, rotated functions in eight dimensions",
        ["Scheme", "Function", "Solved, of 10", "Evaluations", "CPU s a run"],
        (row(scheme, *case) for scheme in OPTIMISERS for case in [(rosenbrock, 5), (ackley, 32)]),
    )


def timed(frame, **settings):
    """The cost of a calibration, with its ``CalibrationResult`` as the result."""
    return time_call(lambda: fit(frame, **settings).result)


def seeds(reference):
    def rows(well):
        frame, _ = read_well(reference, well)
        # Repeats share no starting points, so they are a harder test than seeds.
        costs = {s: timed(frame, structure="soil", scheme=s, repeats=10) for s in OPTIMISERS}
        found = {s: np.array(cost.result.results["repeat_objectives"]) for s, cost in costs.items()}
        best = min(objectives.min() for objectives in found.values())
        for scheme, cost in costs.items():
            yield well, scheme, int((found[scheme] <= 1.001 * best).sum()), cost.cpu / 10

    if reference:
        print_table(
            "Independent calibrations of the structure soil",
            ["Well", "Scheme", "Within 0.1% of the best, of 10", "CPU s a run"],
            (row for well in WELLS[:3] for row in rows(well)),
        )


def dream(reference):
    if not reference:
        return
    frame, _ = read_well(reference, "Germany")

    def ours(structure):
        cost = timed(frame, structure=structure, scheme="dream", objective="noise-weighted")
        size = cost.result.results["least_effective_size"]
        return f"fieldsteps DREAM, {structure}", size, cost.cpu, size / cost.cpu

    def emcee():
        import pastas
        from pastas.solver.objective.likelihood import GaussianLikelihoodAr1

        # Walkers start 1% from the optimum, which is far for a head of 375 m.
        centred = frame.assign(head=frame["head"] - frame["head"].mean())
        fitted = pastas_model(centred, "Linear")
        fitted.solve(report=False)
        model = pastas_model(centred, "Linear", noise=False)
        likelihood = GaussianLikelihoodAr1()
        solver = pastas.solver.Emcee(
            model, objfunction=likelihood, nwalkers=16, nsteps=2500, progress_bar=False
        )
        for name, best in fitted.parameters["optimal"].drop("noise_alpha").items():
            reach = 20 * fitted.parameters.loc[name, "stderr"]
            low = np.fmax(best - reach, fitted.parameters.loc[name, "pmin"])
            model.set_parameter(name, initial=best, pmin=low, pmax=best + reach)
            model.set_parameter(name, dist="uniform", sigma=reach)
        model.set_parameter("solver_var", initial=float(fitted.noise().var()))
        model.set_parameter("solver_phi", initial=0.97)
        cost = time_call(lambda: model.solve(report=False))
        size = float(effective_size(solver.sampler.get_chain(discard=500)).min())
        return "Pastas emcee, Linear, started at the optimum", size, cost.cpu, size / cost.cpu

    timed(frame, structure="soil", max_evaluations=1000)  # loads the kernels
    print_table(
        "Sampling on Germany with exponential noise, seven parameters",
        ["Sampler", "Effective samples, worst parameter", "CPU s", "A second"],
        (run() for run in [lambda: ours("linear"), lambda: ours("soil"), emcee]),
    )


def structures(reference):
    def row(well, structure):
        cost = timed(read_well(reference, well)[0], structure=structure, scheme="dream")
        found = cost.result.calibration.fits[0].posterior
        figures = float(found.r_hat.max()), float(found.effective_size.min()), cost.cpu
        return well, structure, len(found.x), found.verdict, *figures

    if reference:
        print_table(
            "DREAM on large structures, with nothing held",
            ["Well", "Structure", "Parameters", "Verdict", "Largest R̂", "Effective size", "CPU s"],
            (row(*case) for case in LARGE_STRUCTURES),
        )


def emulator(reference):
    """The emulator's constants were chosen on the challenge's wells, and these are others."""
    structure = "soil+deep+crop+runoff+evaporation+threshold"

    def samples_a_second(well, generations):
        costs = []

        def measured(*arguments):
            costs.append(time_call(lambda: sample_posterior(*arguments)))
            return costs[-1].result

        with patch("fieldsteps.calibration.fitting.sample_posterior", measured):
            fit(
                well.frame[: well.end], structure=structure, scheme="dream", generations=generations
            )
        return float(costs[0].result.effective_size.min() / costs[0].cpu)

    def row(well):
        guided = samples_a_second(well, 0.15)
        with patch.object(EmulatorGuide, "learn", return_value=False):
            plain = samples_a_second(well, 0.3)
        return well.name, guided, plain, guided / plain

    if reference:
        firsts = {well.source: well for well in reversed(list(read_wells(reference)))}
        print_table(
            "Effective samples of the worst of 19 parameters, for each CPU second",
            ["Well", "With the emulator", "Without", "Ratio"],
            (row(well) for source, well in firsts.items() if source != "singles"),
        )


if __name__ == "__main__":
    run_sections(
        [functions, densities, needles, seeds, dream, structures, emulator], reference_folder()
    )
