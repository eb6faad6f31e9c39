"""A network's ``report.html``. It holds each bore's own report too, so it travels as one file."""

from collections import Counter
from urllib.parse import quote

from fieldsteps.calibration.network.result import COLOURS, CONCERNS, NetworkResult
from fieldsteps.errors import counted
from fieldsteps.outcome import Outcome
from fieldsteps.report.page import render_page
from fieldsteps.report.scripts import SATELLITE, SATELLITE_HOST, leaflet, own_file

#: So many bores of each concern are in view, and the rest are folded away.
_UNFOLDED = 10


def make_report(outcome: Outcome[NetworkResult]) -> bytes:
    result, drawdown = outcome.result, None
    if len(result.drawdowns()):
        from fieldsteps.report.plots import embedded

        drawdown = embedded({"drawdown": outcome.artifacts.drawings()["drawdown"]})["drawdown"]
    has_map = any(bore.place for bore in result.bores)
    # The page gives each failure among the bores that need attention.
    failures = {*map(outcome.reword, result.failures)}
    return render_page(
        "calibration/network/report.html",
        scripts=[leaflet().script] * has_map + [own_file("calibration/network/report.js")],
        tile_hosts=[SATELLITE_HOST] * has_map,
        leaflet=leaflet() if has_map else None,
        satellite=SATELLITE,
        outcome=outcome,
        result=result,
        concerns={kind: [x for x in result.attention if kind in x.concerns] for kind in CONCERNS},
        notes=[warning for warning in outcome.warnings if warning not in failures],
        unfolded=_UNFOLDED,
        colours=COLOURS,
        tallies={
            "status": Counter(bore.status for bore in result.bores),
            "outlook": Counter(bore.prospect for bore in result.bores),
        },
        drawdown=drawdown,
        anchor=lambda name: f"bore-{quote(name, safe='', errors='replace')}",
        counted=counted,
    )
