"""The saved network, and a month's update from it."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import fieldsteps
from fieldsteps import InputError
from fieldsteps.calibration import analysis
from fieldsteps.calibration.network import bore
from fieldsteps.runners import container, moveapps

SAVED = Path(__file__).parent.parent / "saved"


def months(field, first, last):
    return [x[x["date"].between(first, last)] for x in [field.heads, field.weather]]


def may(field):
    return months(field, "2024-05-01", "2024-05-31")


def update(inputs, model, **settings):
    return fieldsteps.run("calibrate", inputs, model=model, **settings)


def statuses(result):
    return result.tables["bores"].set_index("bore")


def test_month_by_month_gives_what_the_whole_table_does_and_fits_nothing(april, field, monkeypatch):
    monkeypatch.setattr(analysis, "run_calibration", None)
    june = update(months(field, "2024-06-01", "2024-06-30"), update(may(field), april))
    known = field.heads.query("bore != 'B03' or date < '2022-05' or date >= '2024-05'")
    whole = update([known, field.weather], april)
    pd.testing.assert_frame_equal(statuses(june), statuses(whole))
    assert set(statuses(june)["date"].dt.month) == {6}
    assert statuses(june)["lon"].tolist() == field.locations["lon"].tolist()
    both = june.frame.merge(whole.frame, on=["bore", "time"])
    assert len(both) == 4 * 30
    np.testing.assert_allclose(both["head_filled_x"], both["head_filled_y"], atol=1e-6)


def test_a_resumed_model_forecasts_as_the_whole_one_does(april, field, monkeypatch):
    quick = update(may(field), april, outlook=12, cuts=[50])
    monkeypatch.setattr(bore, "_quick", lambda model, *_: model)
    exact = update(may(field), april, outlook=12, cuts=[50])
    for name in ["forecast", "scenarios"]:
        pd.testing.assert_frame_equal(quick.tables[name], exact.tables[name], atol=2e-3)
    pd.testing.assert_frame_equal(quick.frame, exact.frame, atol=1e-6)


def test_a_bore_that_drops_needs_attention_first(april, field):
    heads, weather = may(field)
    heads = heads.assign(head=heads["head"] - 3 * (heads["bore"] == "B04"))
    result = update([heads, weather], april)
    assert statuses(result).loc["B04", "attention"].startswith("unusually low; leaving its band")
    assert result.result.attention[0].name == "B04"
    assert result.frame.query("bore == 'B04'")["outside_band"].dropna().all()


def test_a_month_of_daily_heads_does_not_spoil_the_verdict(april, field):
    weather = may(field)[1]
    flat = update(weather, april).frame.query("bore == 'B01'")["head_sim"].mean()
    heads = weather[["date"]].assign(bore="B01", head=flat + 0.01 * np.sin(np.arange(31)))
    verdicts = statuses(update([heads, weather], april))["verdict"]
    assert verdicts["B01"] == statuses(april).loc["B01", "verdict"] != "poor"


def test_a_new_bore_is_fitted_with_the_networks_settings_and_added(april, field):
    new = field.heads.query("bore == 'B02'").assign(bore="new")
    result = update([new, field.weather], april)
    assert result.summary["counts"] | {"rows": 0} == {
        "rows": 0,
        "bores": 5,
        "fitted": 1,
        "failed": 0,
    }
    assert result.result.network.settings["structure"] == "soil+hantush"
    later = update(field.weather[-5:], result)
    assert statuses(later).loc["new", "level"] == new["head"].iloc[-1]
    assert later.summary["counts"]["fitted"] == 0


def test_bores_without_rows_or_with_a_bad_cell_stay_in_the_network(april, field):
    heads, weather = may(field)
    table = weather.merge(heads.query("bore == 'B01'").drop(columns="bore"), how="left")
    rows = pd.concat([table.assign(bore="B01"), table.assign(bore="B02", rain="wet")])
    result = update(rows, april)
    assert statuses(result)["verdict"].eq("failed").tolist() == [False, True, False, False]
    assert statuses(result).loc["B04", "level"] == statuses(april).loc["B04", "level"]
    mended = update(may(field), result)
    pd.testing.assert_series_equal(
        statuses(mended).loc["B02"], statuses(update(may(field), april)).loc["B02"]
    )


def test_a_months_only_cell_is_read_or_reported(april, field):
    heads, weather = may(field)
    heads = heads.groupby("bore").tail(1).assign(remark=["", "", "flooded", ""])
    cells = [str(heads["head"].iloc[0]), "oops", None, "-"]
    found = statuses(update([heads.assign(head=cells), weather], april))
    assert found["date"].dt.month.tolist() == [5, 4, 4, 4]
    assert found["reason"].notna().tolist() == [False, True, False, False]
    assert "'oops'" in found.loc["B02", "reason"]


def test_readings_under_an_unknown_name_are_not_passed_over(april, field):
    heads, weather = may(field)
    with pytest.raises(InputError, match="No series is known"):
        update([heads.rename(columns={"head": "dip"}), weather], april)


def test_an_earlier_year_given_again_loses_nothing(april, field):
    again = update(months(field, "2021-01-01", "2021-12-31"), april)
    pd.testing.assert_frame_equal(
        statuses(update(may(field), again)), statuses(update(may(field), april))
    )


def test_a_wide_month_may_leave_a_bore_empty(april, field):
    heads, weather = may(field)
    wide = heads.pivot(index="date", columns="bore", values="head").assign(B03=np.nan)
    expected = update([heads.query("bore != 'B03'"), weather], april)
    pd.testing.assert_frame_equal(statuses(update([wide, weather], april)), statuses(expected))


def test_a_file_that_some_models_lack_is_no_mistake(april, field):
    heads, weather = may(field)
    result = update([heads, weather, weather[["date"]].assign(river=np.arange(31.0))], april)
    assert result.summary["counts"]["failed"] == 0


def test_a_missed_month_of_weather_is_asked_for(april, field):
    with pytest.raises(InputError, match=r"ends on 2024-04-30\. Give the days between"):
        update(months(field, "2024-06-01", "2024-06-30"), april)


@pytest.mark.parametrize("day", ["2024-07-12", "2024-10-05", "2042-05-01"])
def test_a_reading_dated_ahead_makes_no_bore_old(april, field, day):
    heads, weather = may(field)
    slip = heads[:1].assign(date=pd.Timestamp(day))
    result = update([pd.concat([heads.query("date < '2024-05-20'"), slip]), weather], april)
    assert result.summary["results"]["date"].startswith("2024-05")
    assert statuses(result)["percentile"].notna().all()
    assert statuses(result)["date"].max() < pd.Timestamp("2024-08")


def test_late_weather_does_not_pass_an_old_reading_off_as_new(april, field):
    heads = field.heads.query("date > '2024-05' and bore != 'B03'")
    late = statuses(update([heads, months(field, "2024-04-20", "2024-04-30")[1]], april, outlook=1))
    timely = statuses(update([heads, field.weather], april))
    assert late.loc["B03", "status"] == "no recent reading"
    pd.testing.assert_series_equal(late["percentile"], timely["percentile"])
    assert late["outlook"].isna().all()


def test_a_what_if_keeps_the_readings_that_came_with_it(april, field):
    heads, weather = may(field)
    wetter = field.weather.query("date < '2024-06'").eval("rain = 1.2 * rain")
    what_if = update([heads, wetter], april)
    assert "what-if" in statuses(what_if).loc["B01", "notes"]
    pd.testing.assert_frame_equal(
        statuses(update(weather, what_if)), statuses(update([heads, weather], april))
    )


def test_a_new_bore_is_not_fitted_to_one_months_rows(april, field):
    weather = may(field)[1]
    new = weather[["date"]].assign(bore="new", head=weather["rain"].cumsum() / 100)
    result = update([new, weather], april, structure="soil")
    assert "whole record" in statuses(result).loc["new", "reason"]
    assert "new" not in result.result.network.bores


def test_a_bore_that_was_not_read_does_not_fail_for_lack_of_its_own_weather(april, field):
    heads, weather = may(field)
    own = [heads.query("bore == 'B01'"), weather.drop(columns="pumping").assign(bore="B01")]
    found = statuses(update([*own, weather[["date", "pumping"]]], april))
    assert found["date"].dt.month.tolist() == [5, 4, 4, 4]
    assert found["reason"].isna().all()


def test_a_code_for_no_reading_is_remembered(april, field):
    heads, weather = may(field)
    told = update(field.weather.query("date < '2024-05'"), april, missing_values=["88.88"])
    found = statuses(update([heads.assign(head=88.88), weather], told))
    assert found["level"].tolist() == statuses(april)["level"].tolist()


def test_heads_alone_ask_for_the_forcing(april, field):
    with pytest.raises(InputError, match=r"no forcing\. Give that since 2024-04-30"):
        update(may(field)[0], april)


def test_the_folder_is_renewed_in_place_and_newer_history_is_kept(april, field, tmp_path):
    april.save(tmp_path)
    update(may(field), tmp_path / "model.parquet", artifacts=tmp_path)
    assert [path.name for path in tmp_path.glob("model*")] == ["model.parquet"]
    april.save(tmp_path)
    assert len([*tmp_path.glob("model*")]) == 2


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x[: len(x) // 2], "damaged"),
        (lambda x: x[:9000] + bytes([x[9000] ^ 1]) + x[9001:], "damaged"),
        (lambda x: x.replace(b'"version": 1', b'"version": 9'), "newer format"),
        (lambda _: pd.DataFrame({"bore": [1]}).to_parquet(), "not a saved network"),
    ],
)
def test_a_spoilt_file_is_refused(april, field, tmp_path, spoil, message):
    (tmp_path / "model.parquet").write_bytes(spoil(april.files()["model.parquet"]))
    with pytest.raises(InputError, match=message):
        update(may(field), tmp_path / "model.parquet")


def test_one_bores_model_is_no_network(field):
    with pytest.raises(InputError, match="one bore's"):
        update(may(field), SAVED / "model-v3.json", bore_column="bore")


def test_the_first_version_still_opens(field):
    found = statuses(update(may(field), SAVED / "network-v1.parquet"))
    assert found.loc["B01", "verdict"] == "good"
    assert found.loc["B01", "outlook_level"] == pytest.approx(23.695, abs=0.02)


@pytest.mark.parametrize("platform", ["container", "moveapps"])
def test_the_platforms_take_the_network_and_locations_as_uploads(
    platform, april, field, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    april.save("april")
    tables = [*may(field), field.locations.assign(lat=50.0)]
    files = {name: f"{name}.csv" for name in ["table", "table_2", "locations"]}
    for path, table in zip(files.values(), tables, strict=True):
        table.to_csv(path, index=False)
    files["model"] = "april/model.parquet"
    if platform == "container":
        monkeypatch.setenv("SOURCE_FILE", files.pop("table"))
        monkeypatch.setenv("CONFIGURATION", pd.Series(files).to_json())
        assert container.main(["calibrate"]) == 0
    else:
        monkeypatch.setattr(moveapps, "is_collection", lambda _: True)
        io = SimpleNamespace(
            get_auxiliary_file_path=files.get, create_artifacts_file="resources/{}".format
        )
        moveapps.run_step("calibrate", None, {}, io)
    bores = pd.read_csv(next(Path("resources").rglob("bores.csv")))
    assert (
        bores["percentile"].tolist() == statuses(update(may(field), april))["percentile"].tolist()
    )
    assert set(bores["lat"]) == {50}
