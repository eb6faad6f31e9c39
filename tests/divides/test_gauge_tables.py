"""Reading tables of gauges and crosswalks, in the layouts that users have."""

import io

import pandas as pd
import pytest

from fieldsteps import DivideSettings, InputError
from fieldsteps.divides.inputs import combine
from fieldsteps.divides.inputs.gauges.tables import read_gauged

CROSSWALK = "gage_id,divide_id,areasqkm\n01,cat-1,2\n01,cat-2,6\n02,cat-2,6\n03,cat-3,1"


@pytest.fixture
def read(tmp_path):
    def read(**settings):
        settings = {"crosswalk": CROSSWALK} | settings
        for name in {"gauges", "parameters", "crosswalk"} & set(settings):
            if isinstance(settings[name], str):
                (tmp_path / f"{name}.csv").write_text(settings[name])
                settings[name] = tmp_path / f"{name}.csv"
        divides = pd.DataFrame({"divide_id": ["cat-1", "cat-2", "cat-3"], "rain": [1, 2, 3]})
        settings = DivideSettings(**settings)
        return read_gauged(combine.read([divides], settings), settings)

    return read


def said(gauged):
    return " ".join(warning for source in gauged.sources for warning in source.warnings)


def test_scores_come_from_validation_and_other_measures_are_no_parameters(read):
    gauged = read(
        gauges="formulation,gage_id,evalPeriod,bias,rmse,cor,nse,kge,my_measure,b\n"
        "cfe,01,calib,1,2,.9,.8,.9,5,4.5\ncfe,01,valid,2,3,.8,.5,.6,6,\ncfe,02,full,1,2,.9,.6,.7,7,3.5"
    )
    assert gauged.scores.to_dict() == {(0, "cfe"): 0.6, (1, "cfe"): 0.7}
    assert gauged.parameters.to_dict("list") == {"b": [4.5, 3.5]}
    assert "my_measure" in gauged.sources[0].layout.unused


def test_other_products_scores_are_no_parameters(read):
    gauged = read(
        gauges="gage_id,formulation,kge2012,KGEss,lnNSE,MAPE,pearson_r,rmse_val,x,precip_bias\n"
        "01,CFE,.5,.6,.7,8.5,.9,1.5,.2,1.1\n02,cfe,.6,.7,.8,9.5,.8,2.5,.3,.9"
    )
    assert gauged.scores.to_dict() == {(0, "CFE"): 0.5, (1, "CFE"): 0.6}
    assert gauged.parameters.to_dict("list") == {"x": [0.2, 0.3], "precip_bias": [1.1, 0.9]}


def test_the_record_of_a_calibration_is_no_parameter(read):
    gauged = read(
        gauges="gage_id,formulation,best_iteration,objective_function,calib_start,runtime,b\n"
        "01,cfe,183,kge,2010-10-01,61.5,4.5\n02,cfe,97,kge,2010-10-01,70.2,3.5"
    )
    assert list(gauged.parameters) == ["b"]


def test_remarks_are_no_parameter_and_a_stray_period_no_formulation(read):
    gauged = read(gauges="gage_id,formulation,b,Remarks\n01,cfe,4.5,rerun\n02,CFE.,3.5,")
    assert gauged.parameters.to_dict() == {"b": {(0, "cfe"): 4.5, (1, "cfe"): 3.5}}


def test_bookkeeping_is_no_signature(read):
    gauged = read(
        gauges="gauge_id,q_mean,sign_number_of_years,flow_perc_complete,LAT_GAGE\n"
        "01,1.5,20,99.5,45.1\n02,2.5,31,80.1,46.2"
    )
    assert list(gauged.signatures) == ["q_mean"]


def test_a_data_sets_prefix_to_a_gauges_number_does_not_matter(read):
    gauged = read(gauges="gauge_id,q_mean\ncamels_01,1.5\nUSGS-03,2.5")
    assert gauged.signatures.q_mean.to_dict() == {(0, ""): 1.5, (2, ""): 2.5}


def test_scores_and_parameters_may_be_two_tables(read):
    gauged = read(
        gauges="gage_id,cfe,topmodel\n01,.5,.6\n02,.7,.4",
        parameters='gage_id,formulation,b,szm,is_on\n1,cfe,4.5,nan,1\n1,"a, b",nan,.1,0',
    )
    assert gauged.scores[1, "topmodel"] == 0.4
    assert gauged.parameters.szm[0, "a b"] == 0.1
    assert gauged.parameters.is_on.dtype == "category"


@pytest.mark.parametrize(
    ("header", "score_column", "formulations"),
    [
        ("hbv,my_model", None, ["hbv", "my_model"]),
        ("hbv,mine", "hbv,mine", ["hbv", "mine"]),
        ("KGE_one,KGE_two", None, ["one", "two"]),
        ("kge_calibration,kge_validation", None, [""]),
        ("kge,kge_alpha", None, [""]),
        ("KGEcal,KGEval", None, [""]),
        ("cfeKGE,topmodelKGE", None, ["cfe", "topmodel"]),
        ("nash_sutcliffe_a,nash_sutcliffe_b", None, ["a", "b"]),
        ("one,two", "*", ["one", "two"]),
        ("rmse_one,rmse_two", "rmse", ["one", "two"]),
        ("runoff_ratio,baseflow_index", None, []),
    ],
)
def test_a_wide_tables_names_say_which_columns_are_scores(read, header, score_column, formulations):
    gauged = read(gauges=f"gage_id,{header}\n01,.5,.6\n02,.7,.4", score_column=score_column)
    assert sorted({name for _, name in gauged.scores.index}) == formulations
    assert gauged.signatures.empty == bool(formulations)
    assert not said(gauged)


def test_models_and_signatures_may_share_a_table(read):
    gauged = read(gauges="gage_id,hbv,gr4j,runoff_ratio\n01,.5,.6,.3\n02,.7,.4,.2")
    assert list(gauged.scores.unstack()) == ["gr4j", "hbv"]
    assert list(gauged.signatures) == ["runoff_ratio"]


@pytest.mark.parametrize(
    ("header", "passing", "parameters", "signatures"),
    [
        ("one,two", "none", [], ["one", "two"]),
        ("one,two", "one,two", [], []),
        ("hbv,two", "hbv", ["two"], []),
        ("hbv,mine", "hbv,mine", [], []),
        ("q_mean,mine", "None", [], ["q_mean", "mine"]),
        ("X1,mine", "none", ["X1", "mine"], []),
        ("rmse,X1", "none", ["X1"], []),
        ("kge_hbv,kge_gr4j,mine", "kge_hbv,kge_gr4j", [], ["mine"]),
    ],
)
def test_unknown_columns_stop_the_run_until_a_setting_sorts_them(
    read, header, passing, parameters, signatures
):
    cells = ",.5" * len(header.split(","))
    table = f"gage_id,{header}\n01{cells}\n02{cells}"
    with pytest.raises(InputError, match="score_column"):
        read(gauges=table)
    gauged = read(gauges=table, score_column=passing)
    assert (list(gauged.parameters), list(gauged.signatures)) == (parameters, signatures)


def test_parameters_need_no_score_if_their_names_or_a_setting_say_what_they_are(read):
    assert list(read(gauges="gage_id,X1,tt,smcmax\n01,.5,.6,.7").parameters) == [
        "X1",
        "tt",
        "smcmax",
    ]
    table = "gage_id,formulation,p_rain,theta2\n01,mine,.5,.6"
    assert list(read(gauges=table).parameters) == ["p_rain", "theta2"]
    assert list(read(parameters="gage_id,one,two\n01,.5,.6").parameters) == ["one", "two"]


@pytest.mark.parametrize(("column", "efficiency"), [("nnse", 0.0), ("rmse", 0.3)])
def test_screening_is_on_the_scale_of_kge_whatever_the_score(read, column, efficiency):
    table = "gage_id,formulation,kge,nnse,rmse\n01,cfe,.3,.5,12"
    assert read(gauges=table, score_column=column).efficiencies.tolist() == [efficiency]


def test_lost_leading_zeros_match_and_come_back(read):
    crosswalk = pd.read_csv(io.StringIO(CROSSWALK))
    gauged = read(gauges="gage_id,q_mean\n01,1.5\n3.0,2.5", crosswalk=crosswalk)
    assert gauged.crosswalk.gauges == ["01", "2", "3"]
    assert gauged.signatures.q_mean.to_dict() == {(0, ""): 1.5, (2, ""): 2.5}


def test_the_other_crosswalk_layout_may_list_several_gauges_in_a_cell(read):
    crosswalk = 'id,toid,type,areasqkm,gages\ncat-1,n,network,2,01\ncat-2,n,network,6,"01,02"'
    assert read(crosswalk=crosswalk).crosswalk.areas.toarray().tolist() == [[2, 6, 0], [0, 6, 0]]


def test_gauges_that_are_left_out_are_named(read):
    gauged = read(
        gauges="gage_id,gauge_name,lat,q_mean\n01,A,45,1.5\n01,A,45,1.5\n09,B,46,2\n03,C,47,-9999",
        crosswalk=f"{CROSSWALK}\n04,cat-3,1\n04,cat-9,5",
    )
    assert gauged.signatures.to_dict("list") == {"q_mean": [1.5]}
    assert "input: 09" in said(gauged) and "input: 04" in said(gauged)
    assert gauged.sources[0].layout.unused == ("gauge_name", "lat")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"gauges": "gage_id,formulation,b\n01,cfe,4.5\n1,cfe,5"},
            "01 has two values of b for cfe",
        ),
        ({"gauges": "gage_id,formulation,kge\n01,cfe,.5\n01,cfe,.6"}, "01 has two values of score"),
        ({"gauges": "gage_id,b\n01,4.5\n02,5.5\n03,5..5"}, "gauges.csv, data row 3"),
        ({"gauges": "gage_id,formulation,b\n01,cfe,4\n02,,5"}, "Name the formulation"),
        ({"gauges": "gage_id,formulation,kge\n01,cfe,85"}, "at most 1"),
        ({"gauges": "gage_id,kge\n01,.5", "score_column": "kgee"}, "Did you mean kge"),
        ({"gauges": "gage_id,kge\n"}, "gauges.csv has no rows"),
        ({"gauges": "place,b\n01,4.5"}, "No column names the gauge"),
        ({"gauges": "gage_id,gauge_name\n01,A"}, "no scores, parameters or signatures"),
        ({"gauges": "gage_id,X1\n01,4.5", "crosswalk": None}, "Set crosswalk"),
        (
            {"crosswalk": "gage_id,divide_id\n01,wb-1"},
            "ids like wb-1, and the input ids like cat-1",
        ),
        ({"crosswalk": f"{CROSSWALK}\n01,cat-1,3"}, "cat-1 two different areas"),
        ({"crosswalk": None, "score_column": "kge"}, "Set gauges"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(read, settings, message):
    with pytest.raises(InputError, match=message):
        read(**settings)
