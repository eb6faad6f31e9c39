"""The artifacts: tables, the saved model and the report."""

import pandas as pd

from fieldsteps.calibration.engine.model.structure import PARTS
from fieldsteps.calibration.report import figures
from fieldsteps.calibration.result import Findings
from fieldsteps.calibration.saved import model_bytes
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.files.writing import csv_bytes
from fieldsteps.outcome import Outcome
from fieldsteps.report.page import render_page

_SCORES = {
    "heads": "Days with a head",
    "mean_error": "Mean residual (m)",
    "rmse": "Root mean square error (m)",
    "nse": "Nash–Sutcliffe efficiency (NSE)",
    "nse_unbiased": "NSE after removing the bias",
    "f_statistic": "F statistic",
    "coverage": "Share inside the 95% band",
    "variogram_nugget": "Variogram nugget (m²)",
    "variogram_sill": "Variogram sill (m²)",
    "variogram_range": "Variogram range (d)",
    "noise_time": "Noise time (d)",
    "independent_heads": "Worth in independent heads",
    "log_likelihood": "Log-likelihood",
    "aicc": "AICc",
    "bic": "BIC",
}
_TITLES = {
    "nse_fitted": "Fitted NSE",
    "nse_cross_validated": "Cross-validated NSE",
    "r_hat": "R̂",
    "p05": "5%",
    "p95": "95%",
}


def make_artifacts(findings: Findings, outcome: Outcome) -> dict[str, bytes]:
    settings, calibration = outcome.settings, findings.calibration
    assert isinstance(settings, CalibrationSettings)
    files = {"simulation.csv": csv_bytes(findings.daily())}
    statistics = pd.DataFrame(findings.scores).rename(index=_SCORES)
    used = {part for member in findings.model.members for part in member.structure}
    page = {
        "findings": findings,
        "checks": _titled(pd.DataFrame(findings.checks)),
        "statistics": _titled(statistics.reset_index(names="statistic")),
        "parts": {part: meaning for part, meaning in PARTS.items() if part in used},
        "hydrograph": figures.hydrograph(findings),
        "contributions": figures.contributions(findings),
        "residuals": figures.residuals(findings) if findings.head_sets else None,
    }
    if calibration is not None:
        parameters, fit = findings.parameters(), calibration.fits[0]
        files |= {
            "parameters.csv": csv_bytes(parameters),
            "model.json": model_bytes(findings),
            "contributions.csv": csv_bytes(findings.contributions()),
        }
        if fit.posterior is not None:
            samples = pd.DataFrame(
                fit.space.natural(fit.posterior.samples), columns=fit.space.names
            )
            samples["log_likelihood"] = fit.posterior.log_densities
            samples["chain"] = samples.index % fit.posterior.chains + 1
            files["posterior.csv"] = csv_bytes(samples)
        page |= {
            "candidates": _titled(findings.candidates()),
            "parameters": {
                name: _parameter_table(table, settings)
                for name, table in parameters.groupby("structure", sort=False)
            },
            "convergence": figures.convergence(calibration),
            "surface": figures.surface(calibration, settings.surface),
            "posterior": figures.posterior(fit) if fit.posterior else None,
        }
    return files | {
        "report.html": render_page("calibration/report/report.html", outcome=outcome, **page)
    }


def _parameter_table(table: pd.DataFrame, settings: CalibrationSettings) -> pd.DataFrame:
    """Without the parameters that merely have their defaults."""
    shown = (table["status"] != "fixed") | table["parameter"].isin(list(settings.parameters))
    return _titled(table[shown].drop(columns="structure"))


def _titled(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=lambda name: _TITLES.get(name, name.replace("_", " ").capitalize()))
