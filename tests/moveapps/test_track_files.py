import gzip
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rdata

from fieldsteps import InputError, cluster_avian, read_table
from fieldsteps.runners.command import main

SAMPLES = Path(__file__).with_name("samples")


def avian(*arguments):
    return main(["avian", *map(str, arguments)])


def cells(column):
    return [None if pd.isna(cell) else cell for cell in column]


class Tripwire:
    """Makes a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("name", ["move2.rds", "move2_xz_version2.rds", "move2_ascii.rds"])
def test_every_kind_of_r_column_arrives_as_it_was_typed(name):
    table = read_table(SAMPLES / name)
    assert cells(table["event_id"]) == [2**53 + 1, None, 1, 2, 3, 4, 5]
    assert table["fixed_at"][0] == pd.Timestamp("2024-05-01T06:00:00.25Z")
    assert pd.isna(table["fixed_at"][6])
    assert cells(table["collar"]) == ["007"] * 3 + ["b"] * 4
    assert cells(table["note"]) == ["café", None, "", "NA", "café", "x", "x"]
    assert cells(table["count"]) == [1, 2, 3, 4, 5, 6, 7]
    assert cells(table["height"])[:3] == [1.5, None, 3]
    assert cells(table["checked"])[:3] == [True, None, False]
    assert cells(table.geometry.x) == [16, 16.001, 16.002, None, 16, 17, 16]
    assert table.crs.to_epsg() == 4326
    assert cells(table["sensors"]) == [None] * 3 + ["gps,acc"] * 4
    assert cells(table["hatched"]) == [None] * 3 + [pd.Timestamp("2020-02-29")] * 4
    assert cells(table["nest"].x) == [None] * 3 + [15] * 4


@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out.gpkg"])
def test_the_time_and_track_that_move2_states_beat_usual_names(tmp_path, output):
    arguments = ["-o", tmp_path / output, "--no-behavsystem", "--artifacts", tmp_path]
    assert avian(SAMPLES / "move2.rds", *arguments) == 0
    result = read_table(tmp_path / output)
    assert result["clust_id"].fillna("").tolist() == ["A.1", "A.1", "A.1", "", "A.1", "", ""]
    assert str(result["event_id"][0]) == str(2**53 + 1)
    assert pd.read_csv(tmp_path / "clusters.csv")["bird_names"].tolist() == ["007; b"]


@pytest.mark.parametrize("kept", [0, 1, 20, 700, -9])
def test_an_rds_file_that_is_cut_short_is_refused(tmp_path, kept):
    whole = (SAMPLES / "move2.rds").read_bytes()
    for content in [whole[: min(kept, 300)], gzip.decompress(whole)[:kept]]:
        (tmp_path / "cut.rds").write_bytes(content)
        with pytest.raises(InputError, match=r"cut\.rds: it is damaged"):
            read_table(tmp_path / "cut.rds")


def test_an_rds_file_without_a_table_is_refused():
    with pytest.raises(InputError, match="a move2 object or a data frame is needed"):
        read_table(SAMPLES / "list.rds")
    with pytest.raises(InputError, match="column 'nested' is of a kind that a table cannot hold"):
        read_table(SAMPLES / "matrix_column.rds")


@pytest.mark.filterwarnings("ignore")
def test_the_three_real_files_hold_the_same_fixes(reference, tmp_path):
    raw = reference / "avian" / "raw"
    platform = pd.read_pickle(raw / "stork_argos_trajectorycollection.pickle").to_point_gdf()
    platform = platform.set_index("event_id").sort_index()
    expected = cluster_avian(platform, {"behavsystem": False})["clust_id"]
    for name in ["move2_lonlat.rds", "move2_mollweide.rds", "trajectorycollection.pickle"]:
        flags = ["-o", tmp_path / "out.parquet", "--no-behavsystem", "--trust-pickle"]
        assert avian(raw / f"stork_argos_{name}", *flags) == 0
        result = read_table(tmp_path / "out.parquet").set_index("event_id").sort_index()
        assert result.index.tolist() == platform.index.tolist()
        for ids in ["individual_id", "deployment_id", "tag_id", "sensor_type_id"]:
            assert result[ids].tolist() == platform[ids].tolist()
        assert np.allclose(result.to_crs(4326).get_coordinates(), platform.get_coordinates())
        assert (result["clust_id"].isna() == expected.isna().to_numpy()).mean() > 0.99
        if result.crs.is_geographic:  # projecting can tip a tie between equal distances
            assert cells(result["clust_id"]) == cells(expected)


def test_the_short_cuts_read_what_rdata_reads(reference):
    path = reference / "avian" / "raw" / "stork_argos_move2_mollweide.rds"
    *_, points, tracks = rdata.parser.parse_file(path).object.value
    table = read_table(path)
    assert np.array_equal(table.get_coordinates(), [point.value for point in points.value])
    names = [cell.value.decode() for cell in tracks.value]
    assert table["individual_name_deployment_id"].tolist() == names


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_trusted_collection_is_clustered_by_its_index(fixes, collect, tmp_path, pack):
    misleading = fixes.assign(timestamp=fixes.index[0], bird="all").rename(
        columns={"track_id": "k"}
    )
    (tmp_path / "in.pickle").write_bytes(pack(pickle.dumps(collect(misleading, "k"))))
    flags = ["-o", tmp_path / "out.parquet", "--trust-pickle", "--artifacts", tmp_path]
    assert avian(tmp_path / "in.pickle", *flags) == 0
    result = read_table(tmp_path / "out.parquet")
    assert cells(result["clust_id"]) == cells(cluster_avian(fixes)["clust_id"])
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["results"]["birds"] == fixes["track_id"].nunique()


def test_a_pickle_is_loaded_only_as_a_trusted_input(repository, tmp_path, capsys):
    wire, untrusted = tmp_path / "tripped", tmp_path / "untrusted.pickle"
    untrusted.write_bytes(pickle.dumps(Tripwire(wire)))
    (tmp_path / "disguised.csv").write_bytes(untrusted.read_bytes())
    tracks, output = repository / "data" / "tracks.csv", ["-o", tmp_path / "out.csv"]
    assert avian(untrusted, *output) == 2
    assert "--trust-pickle" in capsys.readouterr().err
    assert avian(tracks, *output, "--trust-pickle", "--previous", untrusted) == 2
    assert avian(tmp_path / "disguised.csv", *output, "--trust-pickle") == 2
    assert not wire.exists()

    assert avian(untrusted, *output, "--trust-pickle") == 2
    assert "not a TrajectoryCollection" in capsys.readouterr().err
    assert wire.exists()
    with pytest.raises(InputError, match="it is a pickle"):
        read_table(untrusted)


def test_a_pickle_that_is_cut_short_is_refused(collection, tmp_path, capsys):
    (tmp_path / "cut.pkl").write_bytes(pickle.dumps(collection)[:5000])
    assert avian(tmp_path / "cut.pkl", "-o", tmp_path / "out.csv", "--trust-pickle") == 2
    assert "cut short" in capsys.readouterr().err
