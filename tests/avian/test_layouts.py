"""Less usual files. Each holds the bird b1 at 31.2 E, 22.4 S, from 04:00 to 07:00 UTC."""

import io
import zipfile

import geopandas
import pandas as pd
import pyarrow
import pytest

from fieldsteps import InputError, cluster_avian, read_table, run
from fieldsteps.files.reading import as_source
from fieldsteps.files.source import stacked
from fieldsteps.runners.command import main

TIME = "2024-05-20 0{h}:00:00"
SITE = ["b1", 4, "2024-05-20 04:00:00Z", 31.2, -22.4]


def rows(header, *forms, hours=range(4, 8)):
    lines = (form.replace("TIME", TIME).format(h=h) for form in forms for h in hours)
    return "\n".join([header, *lines, ""])


CLEAN = rows("bird,time,lon,lat", "b1,TIME,31.2,-22.4")


@pytest.fixture
def sites(tmp_path, capsys):
    """Run the command on files, given by name with their text, and list the sites.

    With ``after``, a run without the options must first stop with those words.
    """

    def sites(files, *options, output="out.csv", after=None):
        for name, text in files.items():
            if text is not None:
                (tmp_path / name).write_text(text, "utf-8")
        paths = [*(tmp_path / name for name in files), "-o", tmp_path / output]
        paths += ["--artifacts", tmp_path / "out"]
        arguments = ["avian", *map(str, paths), "--no-behavsystem"]
        if after:
            assert main(arguments) == 2
            assert after in capsys.readouterr().err
        assert main([*arguments, *options]) == 0
        table = pd.read_csv(tmp_path / "out" / "clusters.csv").round(3)
        return table[["bird_names", "fixes", "first_time", "lon", "lat"]].to_numpy().tolist()

    return sites


@pytest.mark.parametrize(
    "text",
    [
        rows("bird,time,Latitude,N/S,Longitude,E/W", "b1,TIME,22.4,S,31.2,E"),
        rows("bird,time,lon (°E),lat (°S)", "b1,TIME,31.2,22.4"),
        rows("bird,time,lon (rad),lat (rad)", "b1,TIME,0.5445427,-0.3909538"),
        rows("bird timestamp lon lat", "b1 TIME 31.2 -22.4"),
        rows('"bird" "time" "lon" "lat"', '"{h}" "b1" TIME 31.2 -22.4'),
        CLEAN + "# b1,2024-05-20 08:00:00,31.2,-22.4\n% end\n\x1a",
        rows("bird,time,lon,lat", "b1,TIME,31.2,-22.4", "b2,TIME,0,90", "b3,TIME,360,180"),
        rows("bird,time,lon,lat,fix", "b1,TIME,31.2,-22.4,3D", "b2,TIME,32,-22,NO_FIX"),
        rows("bird,time,lon,lat,outlier", "b1,TIME,31.2,-22.4,0.0", "b2,TIME,32,-22,1.0"),
    ],
    ids=lambda text: text.partition("\n")[0],
)
def test_the_site_is_found(sites, text):
    assert sites({"in.csv": text}) == [SITE]


def test_kilometres_are_not_metres(sites):
    text = rows("bird,time,x (km),y (km)", "b1,TIME,314.724,7521.779")
    assert sites({"in.csv": text}, "--crs", "32736") == [SITE]


def test_a_zone_of_the_other_hemisphere_stops_the_run(sites):
    text = rows("bird,time,x,y,utm-zone,lon,lat", "b1,TIME,314724,7521779,36S,31.2,-22.4")
    with pytest.raises(InputError, match=r"gives 36S.*Clear crs"):
        cluster_avian(pd.read_csv(io.StringIO(text)), {"crs": 32636})
    assert sites({"in.csv": text}) == [SITE]


def test_a_track_id_that_numbers_the_rows_stops_the_run(sites):
    files = {"in.csv": rows("track_id,ring,time,lon,lat", "{h},b1,TIME,31.2,-22.4")}
    assert sites(files, "--track-column", "ring", after="Set track_column to 'ring'") == [SITE]


def test_row_numbers_are_no_birds_even_if_no_column_rivals_them():
    times = pd.date_range("2024-05-20", periods=240, freq="10min", tz="UTC")
    fixes = pd.DataFrame({"track_id": range(240), "time": times, "lon": 31.2, "lat": -22.4})
    with pytest.raises(InputError, match="or to none"):
        run("avian", fixes)
    assert len(run("avian", fixes, track_column="none").tables["birds"]) == 1
    assert len(run("avian", fixes[:40]).tables["birds"]) == 40


def test_a_timed_track_in_kml(sites):
    times = "".join(f"<when>2024-05-20T0{h}:00:00Z</when>" for h in range(4, 8))
    text = (
        '<kml xmlns="http://www.opengis.net/kml/2.2" xmlns:gx="http://www.google.com/kml/ext/2.2">'
        f"<Document><Placemark><name>b1</name><gx:Track>{times}"
        f"{'<gx:coord>31.2 -22.4 0</gx:coord>' * 4}</gx:Track></Placemark></Document></kml>"
    )
    assert sites({"in.kml": text}) == [SITE]


@pytest.mark.parametrize(
    ("name", "shift", "birds"),
    [("", 9, "a; b"), ("<name>Track 1</name>", 1, "a; b"), ("<name>Ann</name>", 0, "Ann")],
)
def test_a_loggers_own_track_names_are_no_birds(sites, name, shift, birds):
    def gpx(shift):
        point = f'<trkpt lat="-22.4" lon="31.200{shift}"><time>2024-05-20T0%d:00:00Z</time></trkpt>'
        tracks = (f"<trk>{name}<trkseg>{point % h}{point % (h + 1)}</trkseg></trk>" for h in (4, 6))
        return (
            f'<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">{"".join(tracks)}</gpx>'
        )

    assert sites({"a.gpx": gpx(0), "b.gpx": gpx(shift)})[0][0] == birds


def test_a_zip_may_describe_its_table(sites, tmp_path, capsys):
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        archive.writestr("./licensed/study.csv", CLEAN)
        archive.writestr("study-reference-data.csv", "tag-id,animal-id\n1,b1\n")
        archive.writestr("about.txt", "Vultures that were tracked in the Kruger park.")
    assert sites({"in.zip": None}) == [SITE]
    assert "did not read study-reference-data.csv" in capsys.readouterr().err


@pytest.mark.parametrize("animals", [("Cape vulture", "Cape vulture"), ("Ann", "")])
def test_a_species_or_a_partial_name_beside_track_id_stops_the_run(sites, animals):
    forms = [f"b{n},{animal},TIME,31.2,-22.4" for n, animal in enumerate(animals, 1)]
    files = {"in.csv": rows("track_id,animal_name,time,lon,lat", *forms)}
    [site] = sites(files, "--track-column", "track_id", after="Set track_column to 'track_id'")
    assert site[:2] == ["b1; b2", 8]


def test_two_doubtful_names_that_disagree_stop_the_run():
    text = rows("id,name,time,lon,lat", "b1,Gyps,TIME,31.2,-22.4", "b2,Gyps,TIME,31.2,-22.4")
    with pytest.raises(InputError, match="'name' and 'id' could each name the bird"):
        cluster_avian(pd.read_csv(io.StringIO(text)), {"behavsystem": False})


def test_row_numbers_that_start_again_are_no_birds(sites):
    text = rows("id,time,lon,lat", "{h},TIME,31.2,-22.4", "{h},2024-05-21 0{h}:00:00,31.2,-22.4")
    assert sites({"a.csv": text, "b.csv": rows("id,time,lon,lat")})[0][:2] == ["a", 8]


def test_downloads_that_share_a_journey_may_be_one_bird(sites):
    days = [range(1, 5), range(2, 6), range(3, 7)]
    files = {
        f"{n}.csv": rows("time,lon,lat", "TIME,31.{h},-22.4", hours=h) for n, h in enumerate(days)
    }
    assert sites(files, "--track-column", "none", after="Set track_column to none if") == []


def test_naming_a_bird_after_its_file_overwrites_no_column(sites, tmp_path):
    files = {
        "a.csv": rows("id,time,lon,lat", "b1,TIME,31.2,-22.4"),
        "b2.csv": rows("id,time,lon,lat", "{h},TIME,31.201,-22.4"),
    }
    assert sites(files)[0][0] == "b1; b2"
    assert read_table(tmp_path / "out.csv")["id"].tolist() == ["b1"] * 4 + [*"4567"]


def test_a_column_of_numbers_stacks_with_one_of_text():
    parts = [as_source(pd.DataFrame({"bird": [bird]})) for bird in (7, "b1")]
    assert pyarrow.array(stacked(parts).frame["bird"]).to_pylist() == ["7", "b1"]


def test_every_row_of_stacked_formats_has_a_point(sites, tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN))
    points = geopandas.points_from_xy(frame.pop("lon"), frame.pop("lat"), crs=4326)
    layer = geopandas.GeoDataFrame(frame, geometry=points)
    layer.to_parquet(tmp_path / "b.parquet")
    layer.to_crs(32736).to_file(tmp_path / "c.gpkg")
    assert sites({"a.csv": CLEAN, "b.parquet": None, "c.gpkg": None}, output="out.gpkg") == [SITE]
    assert read_table(tmp_path / "out.gpkg").geometry.x.round(5).tolist() == [31.2] * 12


@pytest.mark.parametrize(
    "place", ["31°12'00\"E,22°24'00\"S", "E31°12',S22°24'", "31° 12.0′,-22° 24.0′"]
)
def test_degrees_with_minutes(sites, place):
    assert sites({"a.csv": rows("bird,time,lon,lat", f"b1,TIME,{place}")}) == [SITE]


def test_a_footer_can_give_the_zone(sites):
    local = rows("bird,time,lon,lat", "b1,TIME,31.2,-22.4", hours=range(6, 10))
    files = {"a.csv": local + "All times are local (UTC+2)\n"}
    assert sites(files, "--time-zone", "+02:00", after="Set time_zone") == [SITE]
    assert sites({"a.csv": CLEAN + "Exported 2024-06-01 10:00 UTC+2\n"}) == [SITE]


def test_birds_in_an_unknown_column_that_never_report_at_once(sites):
    times = pd.date_range("2024-05-20 04:00", periods=24, freq="h")
    one = pd.DataFrame({"Geier": "b1", "time": times, "lon": 31.2, "lat": -22.4})
    other = one.assign(Geier="b2", time=times + pd.Timedelta("7min"), lon=31.3)
    files = {"a.csv": pd.concat([one, other]).to_csv(index=False)}
    found = sites(files, "--track-column", "Geier", after="Set track_column to 'Geier'")
    assert sorted((site[0], site[1], site[3]) for site in found) == [
        ("b1", 24, 31.2),
        ("b2", 24, 31.3),
    ]


def test_one_known_site_that_lost_its_sign():
    known = pd.DataFrame({"name": ["nest", "dam"], "lon": 31.2, "lat": [-22.4, 22.5]})
    settings = {"behavsystem": False, "known_sites": known}
    outcome = run("avian", pd.read_csv(io.StringIO(CLEAN)), settings)
    assert "far beyond the tracks: dam." in " ".join(outcome.warnings)


def one_after_another(column, values, pause_hours, shift):
    """Two days of hourly fixes for each value of a column."""
    hours = [hour + n * (48 + pause_hours) for n in range(len(values)) for hour in range(48)]
    return pd.DataFrame(
        {
            column: [value for value in values for _ in range(48)],
            "time": pd.Timestamp("2024-05-20") + pd.to_timedelta(hours, "h"),
            "lon": [31.2 + shift * n for n in range(len(values)) for _ in range(48)],
            "lat": -22.4,
        }
    )


@pytest.mark.parametrize(("pause_hours", "shift"), [(0, 0.3), (100, 0)])
def test_birds_in_an_unknown_column_that_follow_one_another(sites, pause_hours, shift):
    table = one_after_another("Tier", ["Ada", "Bo"], pause_hours, shift)
    files = {"a.csv": table.to_csv(index=False)}
    found = sites(files, "--track-column", "Tier", after="Set track_column to 'Tier'")
    assert found == sites({"a.csv": table.rename(columns={"Tier": "bird"}).to_csv(index=False)})
    assert sites(files, "--track-column", "none")


@pytest.mark.parametrize(("column", "pause_hours"), [("firmware", 0), ("month", 300)])
def test_a_column_that_changes_along_one_track_is_no_bird(sites, column, pause_hours):
    table = one_after_another(column, [5, 6], pause_hours, 0)
    files = [{"a.csv": x.to_csv(index=False)} for x in (table, table.drop(columns=column))]
    assert [site[1:] for site in sites(files[0])] == [site[1:] for site in sites(files[1])]


def test_a_row_of_totals_is_no_known_site(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    (tmp_path / "k.csv").write_text(
        "name,lon,lat\nSummit,31.2,-22.5\nPan,31.2,-22.3\nMean,31.2,-22.4"
    )
    outcome = run("avian", tmp_path / "a.csv", behavsystem=False, known_sites=tmp_path / "k.csv")
    assert outcome.tables["clusters"]["known_site"].isna().all()
    assert any("Left out 'Mean'" in warning for warning in outcome.warnings)


@pytest.mark.parametrize(
    ("header", "cells", "time"),
    [
        ("time", "2024年5月20日 {h}時", 'column = "time", pattern = "%Y年%m月%d日 %H時"'),
        ("date,time", "2024_141,0{h}:00", 'column = "date", pattern = "%Y_%j"'),
        (
            "date,time",
            "2024-05-20,{h} Uhr",
            'column = ["date", "time"], pattern = "%Y-%m-%d %H Uhr"',
        ),
        ("time", "20 im 05 2024 {h}+0000", 'column = "time", pattern = "%d im %m %Y %H%z"'),
    ],
)
def test_times_in_a_declared_spelling(sites, tmp_path, header, cells, time):
    (own := tmp_path / "own.toml").write_text(f"time = {{ {time} }}", "utf-8")
    files = {"a.csv": rows(f"bird,{header},lon,lat", f"b1,{cells},31.2,-22.4")}
    assert sites(files, "--format", str(own), after="time") == [SITE]
    assert cells.format(h=4) in (tmp_path / "out.csv").read_text("utf-8")
