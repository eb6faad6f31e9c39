"""The artifacts: tables, the saved model and the report."""

from typing import Any

import pandas as pd

from fieldsteps.calibration.engine.model.structure import PARTS
from fieldsteps.calibration.report import figures, hydrograph, tables
from fieldsteps.calibration.run import Run
from fieldsteps.calibration.saved import model_bytes
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.files.writing import csv_bytes
from fieldsteps.outcome import Outcome
from fieldsteps.report.page import render_page


def make_artifacts(outcome: Outcome[Run]) -> dict[str, bytes]:
    run, findings = outcome.result, outcome.result.findings
    written, files = {"simulation.csv": findings.daily().dropna(axis=1, how="all")}, {}
    if run.forecast is not None:
        written["forecast.csv"] = run.forecast_table
    if (calibration := findings.calibration) is not None:
        files["model.json"] = model_bytes(findings)
        written["parameters.csv"] = findings.parameters()
        written["contributions.csv"] = findings.contributions()
        written["recharge.csv"] = findings.recharge_by_year()
        fit = calibration.fits[0]
        if fit.posterior is not None:
            samples = pd.DataFrame(
                fit.space.natural(fit.posterior.samples), columns=fit.space.names
            )
            samples["log_likelihood"] = fit.posterior.log_densities
            samples["chain"] = samples.index % fit.posterior.chains + 1
            written["posterior.csv"] = samples
    files |= {name: csv_bytes(table) for name, table in written.items()}
    return files | {"report.html": _report(outcome, written)}


def _report(outcome: Outcome[Run], written: dict[str, pd.DataFrame]) -> bytes:
    run, findings, settings = outcome.result, outcome.result.findings, outcome.settings
    assert isinstance(settings, CalibrationSettings)
    used = {part for member in findings.model.members for part in member.structure}
    page: dict[str, Any] = {
        "run": run,
        "findings": findings,
        "figures": tables.tiles(run),
        "checks": tables.titled(pd.DataFrame(findings.checks)),
        "statistics": tables.statistics(findings),
        "parts": {part: meaning for part, meaning in PARTS.items() if part in used},
        "hydrograph": hydrograph.drawn(run),
        "zoomable": hydrograph.zoomable(run),
        "contributions": figures.contributions(run) if findings.simulation.contributions else None,
        "residuals": figures.residuals(findings) if findings.head_sets else None,
    }
    if run.forecast is not None:
        page |= {"forecast": hydrograph.forecast(run), "months": tables.forecast_by_month(run)}
    if (calibration := findings.calibration) is not None:
        fit, years = calibration.fits[0], written["recharge.csv"]
        page |= {
            "period": findings.simulation.dates[findings.head_sets["calibration"].days[[0, -1]]],
            "causes": tables.causes(findings),
            "recharge": figures.recharge(years) if len(years) else "",
            "candidates": tables.titled(findings.candidates().round(3)),
            "parameters": tables.parameters(written["parameters.csv"], settings),
            "convergence": figures.convergence(calibration),
            "surface": figures.surface(calibration, settings.surface),
            "posterior": figures.posterior(fit) if fit.posterior else None,
        }
    template = "calibration/report/report.html"
    return render_page(template, hydrograph.scripts(), outcome=outcome, **page)
