"""The challenge's wells, and Pastas models of them, for the calibration benchmarks."""

import pandas as pd

WELLS = ["Netherlands", "Germany", "Sweden_2", "USA"]


def read_well(reference, well, test_heads=False):
    """Forcing and heads in one frame, and the last day of the calibration heads."""

    def read(name):
        path = reference / "calibration/challenge" / well / f"{name}.csv"
        return pd.read_csv(path, index_col=0, parse_dates=True) if path.exists() else None

    heads = read("heads_calibration")
    every = pd.concat([heads, read("heads_test") if test_heads else None])
    return read("forcing").join(every), heads.index[-1]


def pastas_model(frame, recharge, noise=True):
    """Gamma responses, as Pastas's documentation sets them up."""
    import pastas

    pastas.set_log_level("ERROR")
    rain, evaporation = (
        frame[name] for name in (["rr", "et"] if "rr" in frame else ["PRCP", "ET"])
    )
    model = pastas.Model(frame["head"].dropna())
    pastas.RechargeModel(
        model,
        rain,
        evaporation.clip(lower=0),
        pastas.Gamma(),
        recharge=getattr(pastas.rch, recharge)(),
    )
    if "Stage_m" in frame:
        stage = frame["Stage_m"] - frame["Stage_m"].mean()
        pastas.StressModel(model, stage, pastas.Gamma(), name="river", settings="waterlevel")
    if noise:
        pastas.ArNoiseModel(model)
    return model
