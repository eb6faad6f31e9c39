import json
from pathlib import Path

import pandas as pd
import pyarrow.parquet
import pytest

from fieldsteps import InputError, cluster_avian


@pytest.fixture
def run(tmp_path):
    """Run again and again in one folder, each time with the last run's previous.parquet."""

    def run(frame, **settings):
        previous = tmp_path / "previous.parquet"
        settings["previous"] = previous if previous.exists() else None
        return list(cluster_avian(frame, settings, tmp_path)["clust_id"][::4])

    return run


def test_ids_survive_and_changes_are_marked(visits, run, tmp_path):
    gone, closing, resting, growing = ("a", 0, 0), ("a", 3, 2000), ("a", 9, 4000), ("a", 10, 6000)
    assert run(visits(gone, closing, resting, growing)) == ["A.1", "A.2", "A.3", "A.4"]
    today = visits(("a", 18, 8000), closing, resting, growing, ("b", 17, 6000))
    assert run(today) == ["A.5", "A.2", "A.3", "A.4", "A.4"]
    changes = pd.read_csv(tmp_path / "clusters.csv", index_col="clust_id")["change"].to_dict()
    assert changes == {
        "A.1": "closed",
        "A.2": "closed",
        "A.3": "unchanged",
        "A.4": "grown",
        "A.5": "new",
    }
    assert "A.1" in (tmp_path / "report.html").read_text()


def test_a_number_is_never_given_twice(visits, run):
    assert run(visits(("a", 0, 0), ("a", 0.5, 3000))) == ["A.1", "A.2"]
    assert run(visits(("a", 0, 0))) == ["A.1"]
    assert run(visits(("a", 0, 0), ("a", 1, 9000))) == ["A.1", "A.3"]
    assert run(visits(("a", 0.5, 3000))) == ["A.2"]  # it was only absent


def test_without_shared_fixes_a_site_continues_until_it_expires(visits, run):
    assert run(visits(("a", 0, 0))) == ["A.1"]
    assert run(visits(("b", 13, 60))) == ["A.1"]
    assert run(visits(("b", 28, 60))) == ["A.2"]


def test_the_larger_part_keeps_the_id_in_a_split_and_a_merge(visits, run, tmp_path):
    frame = visits(("a", 0, 0), ("b", 0, 300), ("c", 0, 300))
    assert run(frame) == ["A.1"] * 3
    assert run(frame, d=200) == ["A.2", "A.1", "A.1"]
    assert run(frame) == ["A.1"] * 3
    results = json.loads((tmp_path / "summary.json").read_text())["results"]
    assert results["ended_since_previous"] == {"A.2": "A.1"}


def test_an_id_does_not_follow_fixes_to_another_site(visits, run):
    assert run(visits(("a", 0, 0))) == ["A.1"]
    assert run(visits(("a", 0, 5000))) == ["A.2"]


@pytest.mark.parametrize("code", ["A", None])
def test_an_annotated_output_serves_as_previous(tracks, tmp_path, code):
    before = cluster_avian(tracks, {"clustercode": code})
    before.to_csv(tmp_path / "before.csv", index=False, na_rep="NA")
    later = tracks[tracks["timestamp"] > "2024-03-09"]
    now = cluster_avian(later, {"clustercode": code, "previous": tmp_path / "before.csv"})
    assert now["clust_id"].dropna().equals(before["clust_id"][later.index].dropna())


def test_damaged_foreign_and_newer_files_are_refused(visits, run, tmp_path):
    frame, path = visits(("a", 0, 0)), tmp_path / "previous.parquet"
    run(frame)
    whole, table = path.read_bytes(), pyarrow.parquet.read_table(path)

    def stamped(**changes):
        stamp = json.loads(table.schema.metadata[b"fieldsteps"]) | changes
        pyarrow.parquet.write_table(
            table.replace_schema_metadata({"fieldsteps": json.dumps(stamp)}), path
        )

    for spoil, words in [
        (lambda: path.write_bytes(whole[:-30]), "cut short"),
        (lambda: frame.to_parquet(path), "no clust_id column"),
        (lambda: stamped(version=3), "Upgrade"),
        (lambda: stamped(format="other"), "not the previous.parquet"),
    ]:
        spoil()
        with pytest.raises(InputError, match=words):
            run(frame)


def test_a_file_of_format_1_still_opens(visits):
    """From a run on sites 0, 3 and 6 km east, then one on the first two. Never remake it."""
    saved = Path(__file__).with_name("saved") / "previous-1.parquet"
    today = visits(("a", 2, 9000), ("a", 0.5, 3000), ("a", 1, 6000), ("b", 3, 0))
    found = cluster_avian(today, {"previous": saved})["clust_id"][::4]
    assert found.tolist() == ["A.4", "A.2", "A.3", "A.1"]
