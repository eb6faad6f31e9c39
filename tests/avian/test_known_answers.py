import json
from pathlib import Path

import pandas as pd
import pytest

from fieldsteps import cluster_avian

OWN = Path(__file__).with_name("cases")
OWN_CASES = {case["name"]: case for case in json.loads((OWN / "cases.json").read_text())}
ANSWERS = {"r-app": "clust_id", "documented": "clust_id_documented"}


def check(folder, case, rules, in_degrees=False):
    settings = case["settings"] | {"rules": rules}
    epsg = settings.pop("epsg")
    found = cluster_avian(
        pd.read_csv(folder / case["input"]), settings | {"crs": None if in_degrees else epsg}
    )
    expected = pd.read_csv(folder / case["expected"], dtype=str)[ANSWERS[rules]]
    assert found["clust_id"].fillna("").tolist() == expected.fillna("").tolist(), case["name"]


@pytest.mark.parametrize("rules", ANSWERS)
@pytest.mark.parametrize("name", OWN_CASES)
def test_own_case(name, rules):
    check(OWN, OWN_CASES[name], rules)


@pytest.mark.parametrize("rules", ANSWERS)
def test_real_and_large_cases(reference, rules):
    cases = json.loads((reference / "avian" / "cases.json").read_text())
    others = [case for case in cases if case["name"] not in OWN_CASES]
    assert others
    for case in others:
        check(reference / "avian", case, rules)


def test_real_cases_from_longitude_and_latitude(reference):
    cases = json.loads((reference / "avian" / "cases.json").read_text())
    steady = [case for case in cases if case["rows_changed_by_projecting_lonlat"] == 0]
    assert steady
    for case in steady:
        check(reference / "avian", case, "r-app", in_degrees=True)
