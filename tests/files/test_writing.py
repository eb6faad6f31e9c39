import csv
import errno
import io
import json

import geopandas
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldsteps import InputError, read_table
from fieldsteps.files.writing import csv_bytes, json_bytes, write_files, write_table


@pytest.mark.parametrize("kind", ["parquet", "gpkg"])
def test_text_gets_a_type_only_where_nothing_is_lost(tmp_path, kind):
    (tmp_path / "in.csv").write_text(
        "fid,code,huge,depth,note\n9123456789012345678,007,99999999999999999999,1.5,NA\n"
        "9123456789012345678,12,1,NA,x\n"
    )
    write_table(read_table(tmp_path / "in.csv"), tmp_path / f"out.{kind}")
    read = pd.read_parquet if kind == "parquet" else geopandas.read_file
    frame = read(tmp_path / f"out.{kind}")
    assert frame.iloc[0].tolist() == [9123456789012345678, "007", "9" * 20, 1.5, "NA"]
    assert np.isnan(frame["depth"][1])


@given(
    st.lists(st.tuples(st.text('ab,"\r\n é', min_size=1), st.floats(allow_nan=False)), min_size=1)
)
def test_the_csv_module_reads_our_csv(rows):
    written = csv_bytes(pd.DataFrame(rows, columns=["a", "b"]), for_spreadsheets=False)
    _, *found = csv.reader(io.StringIO(written.decode(), newline=""))
    assert [(text, float(number)) for text, number in found] == rows


def test_ids_held_as_floats_keep_their_digits():
    frame = pd.DataFrame({"id": [1287252460124564.0, np.nan], "n": 1})
    assert csv_bytes(frame) == b"id,n\n1287252460124564,1\n,1\n"


def test_summary_tables_hold_no_formula():
    frame = pd.DataFrame({"=name": ["=SUM(A1)", "@x", "-1+2", "-3.5", "a=b"], "n": -1})
    assert csv_bytes(frame).decode().split() == [
        "'=name,n",
        "'=SUM(A1),-1",
        "'@x,-1",
        "'-1+2,-1",
        "-3.5,-1",
        "a=b,-1",
    ]


def test_json_is_strict():
    assert json.loads(json_bytes({"a": np.array([1.5, np.nan]), "b": np.int8(2)})) == {
        "a": [1.5, None],
        "b": 2,
    }


def test_a_full_disk_leaves_the_old_files_and_nothing_else(tmp_path):
    def fill_up(path):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "full")

    (tmp_path / "a").write_text("old")
    with pytest.raises(InputError, match="b: No space left"):
        write_files({tmp_path / "a": b"new", tmp_path / "b": fill_up})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_codes_that_are_equal_as_numbers_stay_apart(tmp_path):
    (tmp_path / "in.csv").write_text("bird,n\n1.1,1\n1.10,2\n")
    write_table(read_table(tmp_path / "in.csv"), tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["bird"].tolist() == ["1.1", "1.10"]


def test_csv_keeps_a_time_index_and_bytes(tmp_path):
    write_table(
        pd.DataFrame({"raw": [b"\xff"]}, pd.to_datetime(["2024-01-31"])), tmp_path / "a.csv"
    )
    assert (tmp_path / "a.csv").read_text() == "timestamp,raw\n2024-01-31,ff\n"


def test_a_folder_in_the_way_stops_every_file(tmp_path):
    (tmp_path / "b").mkdir()
    with pytest.raises(InputError, match="it is a folder"):
        write_files({tmp_path / "a": b"", tmp_path / "b": b""})
    assert [path.name for path in tmp_path.iterdir()] == ["b"]
