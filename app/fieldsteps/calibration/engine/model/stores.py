"""Snow pack and soil layers (Peterson and Western 2014), for many parameter sets at once.

With storage S, capacity C, wetness s = S/C, water P and evaporative demand E, all in mm and days:

    dS/dt = P·min(1, ((1 − s)/(1 − ε))^α) − K·s^β − E·s^γ

Each third of a day is one trapezoidal step, solved by Newton's method. A step must wait for the one
before, so speed comes from running parameter sets side by side in the lanes of the processor's
vectors. For that the loops over lanes use single precision and their own exp and log, and a layer
is one flat array with a row of ``LANES`` numbers for each quantity: with fixed offsets the compiler
can see that rows do not overlap.
"""

from typing import Any, NamedTuple

import numpy as np

from fieldsteps.arrays import Singles
from fieldsteps.compiled import kernel

f32, i32 = np.float32, np.int32

#: The most parameter sets in one call. Multiples of ``VECTOR`` run fastest.
LANES, VECTOR = 64, 16

# A layer's rows: its parameters (with 1/C, and 1/(1 − ε)), then this step's water and demand,
PER_MM, K, BETA, GAMMA, ALPHA, STEEPNESS, WATER, DEMAND = range(0, 8 * LANES, LANES)
# s with s^β, s^γ, the share that soaks in and its slope, and the state of Newton's method.
WET, DRAINING, DRYING, SOAKING, SOAKING_SLOPE, BASE, LOW, HIGH = range(8 * LANES, 16 * LANES, LANES)
_SIZE = 16 * LANES

ZERO, HALF, ONE, THIRD, DRIEST = f32(0), f32(0.5), f32(1), f32(1 / 3), f32(1e-8)
# Newton's method ends with a step that changes the fluxes by less than this share.
_CLOSE, _ROUNDING = f32(1e-2), f32(2e-7)
_MOST_ITERATIONS = 40
# Freedom to reorder sums would make freshly compiled code round differently from cached code.
_FAST: dict[str, Any] = {"fastmath": {"contract", "nnan", "ninf", "nsz"}}
_INNER: dict[str, Any] = _FAST | {"_nrt": False, "no_cpython_wrapper": True}


class Layer(NamedTuple):
    """One value for each lane: C, K, β, γ, α and ε, and the wetness on the first day."""

    capacity: Singles
    conductivity: Singles
    drainage_exponent: Singles
    evaporation_exponent: Singles
    runoff_exponent: Singles
    runoff_onset: Singles
    wetness: Singles


class Surface(NamedTuple):
    """What happens to rain and evaporation above the soil, with one value for each lane."""

    evaporation_factor: Singles
    infiltration_limit: Singles
    interflow_share: Singles
    bypass_share: Singles
    runoff_recharge_share: Singles
    melt_rate: Singles
    melt_temperature: Singles
    melt_spread: Singles
    snow_factor: Singles
    sun_melt: Singles


class Aquifer(NamedTuple):
    """A drained reservoir. The daily rates are the shares of a gap that close in a day."""

    daily_seepage: Singles
    daily_spill: Singles
    drain_onset: Singles
    uptake_share: Singles
    first_level: Singles


@kernel(forceinline=True, **_INNER)
def _log2(x: np.float32) -> np.float32:
    # Split off a power of two, leaving m between √½ and √2, and sum the series of artanh.
    bits = f32(x).view(i32)
    exponent = i32(i32(bits - 0x3F3504F3) >> 23)
    m = i32(bits - (exponent << 23)).view(f32)
    t = (m - ONE) / (m + ONE)
    u = t * t
    return f32(exponent) + t * (
        (f32(2.88539008) + u * f32(0.96179885)) + u * u * (f32(0.57671440) + u * f32(0.43173590))
    )


@kernel(forceinline=True, **_INNER)
def _exp2(x: np.float32) -> np.float32:
    x = max(x, f32(-60))  # keeps clear of subnormal numbers, which are slow
    whole = np.rint(x)
    t = x - whole
    u = t * t
    high = (f32(0.00961805) + t * f32(0.00134004)) + u * f32(0.00015461)
    low = (ONE + t * f32(0.69314720)) + u * (f32(0.24022651) + t * f32(0.05550327))
    return (low + u * u * high) * i32((i32(whole) + 127) << 23).view(f32)


@kernel(forceinline=True, **_INNER)
def _power_near_one(change: np.float32, power: np.float32) -> np.float32:
    return max(ZERO, ONE + power * change * (ONE + HALF * (power - ONE) * change))


@kernel(**_INNER)
def _soak(layer: Singles, lanes: int, curved: bool) -> None:
    """The share of water that soaks in, and how fast it falls. Unless curved, α is 0 or 1."""
    if curved:
        for j in range(lanes):
            room = max(ONE - layer[WET + j], _ROUNDING)
            share = _exp2(layer[ALPHA + j] * _log2(min(ONE, room * layer[STEEPNESS + j])))
            layer[SOAKING + j] = share
            layer[SOAKING_SLOPE + j] = layer[ALPHA + j] * share / room if share < ONE else ZERO
    else:
        for j in range(lanes):
            shut = layer[ALPHA + j] * max(ZERO, ONE - (ONE - layer[WET + j]) * layer[STEEPNESS + j])
            layer[SOAKING + j] = ONE - shut
            layer[SOAKING_SLOPE + j] = layer[STEEPNESS + j] if shut > ZERO else ZERO


@kernel(forceinline=True, **_INNER)
def _inflow(layer: Singles, j: int, draining: np.float32, drying: np.float32) -> np.float32:
    gain = layer[WATER + j] * layer[SOAKING + j]
    return gain - layer[K + j] * draining - layer[DEMAND + j] * drying


@kernel(**_INNER)
def _step(layer: Singles, lanes: int, curved: bool) -> None:
    """Advance a third of a day."""
    for j in range(lanes):
        inflow = _inflow(layer, j, layer[DRAINING + j], layer[DRYING + j])
        guess = min(max(layer[WET + j] + THIRD * layer[PER_MM + j] * inflow, DRIEST), ONE)
        layer[BASE + j] = HALF * (layer[WET + j] + guess)
        layer[WET + j], layer[LOW + j], layer[HIGH + j] = guess, -DRIEST, ONE + _ROUNDING
    for _ in range(_MOST_ITERATIONS):
        _soak(layer, lanes, curved)
        unsettled = False
        for j in range(lanes):
            s, beta, gamma = layer[WET + j], layer[BETA + j], layer[GAMMA + j]
            log_s, per_s = _log2(s), ONE / s
            draining, drying = _exp2(beta * log_s), _exp2(gamma * log_s)
            half_step = HALF * THIRD * layer[PER_MM + j]
            excess = s - layer[BASE + j] - half_step * _inflow(layer, j, draining, drying)
            slope = layer[WATER + j] * layer[SOAKING_SLOPE + j] + per_s * (
                layer[K + j] * beta * draining + layer[DEMAND + j] * gamma * drying
            )
            low = s if excess < ZERO else layer[LOW + j]
            high = s if excess > ZERO else layer[HIGH + j]
            new = min(max(s - excess / (ONE + half_step * slope), DRIEST), ONE)
            # Bisect where Newton's method leaves the bracket.
            new = new if ((new > low) & (new < high)) | (new == s) else HALF * (low + high)
            change = (new - s) * per_s
            layer[WET + j], layer[LOW + j], layer[HIGH + j] = new, low, high
            layer[DRAINING + j] = draining * _power_near_one(change, beta)
            layer[DRYING + j] = drying * _power_near_one(change, gamma)
            reach = min(s, (ONE - s) * beta) if curved else s
            unsettled |= abs(new - s) * max(beta, gamma) > _CLOSE * reach + _ROUNDING * beta
        if not unsettled:
            break
    _soak(layer, lanes, curved)


@kernel(**_FAST)
def _fill(given: Layer) -> Singles:
    layer = np.zeros(_SIZE, f32)
    for j in range(len(given.capacity)):
        s = min(max(given.wetness[j], DRIEST), ONE)
        layer[PER_MM + j], layer[K + j] = ONE / given.capacity[j], given.conductivity[j]
        layer[BETA + j], layer[GAMMA + j] = (
            given.drainage_exponent[j],
            given.evaporation_exponent[j],
        )
        layer[ALPHA + j] = given.runoff_exponent[j]
        layer[STEEPNESS + j] = ONE / (ONE - given.runoff_onset[j])
        layer[WET + j], layer[SOAKING + j] = s, ONE
        layer[DRAINING + j], layer[DRYING + j] = s ** layer[BETA + j], s ** layer[GAMMA + j]
    return layer


@kernel(**_FAST)
def settle(given: Layer, water: Singles, demand: Singles) -> None:
    """Set a layer's wetness to that at which constant water and demand leave it unchanged."""
    lanes = len(water)
    layer = _fill(given)
    for j in range(lanes):
        layer[WATER + j], layer[DEMAND + j], layer[WET + j] = water[j], demand[j], HALF
    move = HALF
    for _ in range(24):
        move *= HALF
        _soak(layer, lanes, lanes > 0)
        for j in range(lanes):
            log_s = _log2(layer[WET + j])
            draining, drying = _exp2(layer[BETA + j] * log_s), _exp2(layer[GAMMA + j] * log_s)
            layer[WET + j] += move if _inflow(layer, j, draining, drying) > ZERO else -move
            given.wetness[j] = layer[WET + j]


@kernel(forceinline=True, **_INNER)
def _spread_over_lanes(weather: Singles, day: int, today: Singles) -> None:
    for row in range(weather.shape[1]):
        if weather.shape[2] == 1:
            value = weather[day, row, 0]
            for j in range(today.shape[1]):
                today[row, j] = value
        else:
            for j in range(today.shape[1]):
                today[row, j] = weather[day, row, j]


@kernel(**_FAST)
def run_stores(
    weather: Singles,
    surface: Surface,
    top_layer: Layer,
    deep_layer: Layer,
    recharge: Singles,
    unmet: Singles,
) -> None:
    """Fill ``recharge`` and ``unmet`` (evaporation that the top layer left), days by lanes, mm/d.

    ``weather`` is days by series (rain, evaporation, and temperature if there is snow) by lanes,
    or with one column for all lanes. A deep layer without lanes is left out.
    """
    lanes, has_deep = recharge.shape[1], len(deep_layer.capacity) > 0
    top, deep = _fill(top_layer), _fill(deep_layer)
    lowest = deep if has_deep else top
    curved = limited = False
    for j in range(lanes):
        curved |= top[ALPHA + j] != ZERO and top[ALPHA + j] != ONE
        limited |= surface.infiltration_limit[j] < 1e5
    _soak(top, lanes, curved)
    liquid, thaw, pack = np.zeros(lanes, f32), np.zeros(lanes, f32), np.zeros(lanes, f32)
    passed, drained, dried = np.zeros(lanes, f32), np.zeros(lanes, f32), np.zeros(lanes, f32)
    today = np.zeros((3, lanes), f32)
    fallen, demand, temperature = today[0], today[1], today[2]
    for day in range(len(weather)):
        _spread_over_lanes(weather, day, today)
        for j in range(lanes):
            liquid[j], passed[j] = fallen[j], ZERO
            top[DEMAND + j] = demand[j] * surface.evaporation_factor[j]
            # Simpson's 3/8 rule averages the fluxes over the day's four nodes.
            drained[j], dried[j] = lowest[DRAINING + j], top[DRYING + j]
        if limited:
            for j in range(lanes):
                limit = surface.infiltration_limit[j]
                above = f32(5 / np.log(2)) * (fallen[j] / limit - ONE)
                rounded = _log2(ONE + _exp2(-abs(above))) + max(above, ZERO)
                liquid[j] = max(ZERO, fallen[j] - f32(0.2 * np.log(2)) * limit * rounded)
        if weather.shape[1] > 2:
            for j in range(lanes):
                # The day's temperatures are spread evenly about their mean.
                warmth = temperature[j] - surface.melt_temperature[j]
                spread = max(surface.melt_spread[j], f32(1e-6))
                warm = min(max(HALF + HALF * warmth / spread, ZERO), ONE)
                thaw[j] = surface.melt_rate[j] * max(warmth, spread * warm * warm)
                thaw[j] += surface.sun_melt[j] * demand[j] * warm
                pack[j] += (ONE - warm) * liquid[j] * surface.snow_factor[j]
                liquid[j] *= warm
        for node in range(3):
            weight = f32(3) if node < 2 else ONE
            for j in range(lanes):
                melt = min(pack[j], THIRD * thaw[j])
                pack[j] -= melt
                water = liquid[j] + f32(3) * melt
                top[WATER + j] = water * (ONE - surface.bypass_share[j])
                passed[j] += THIRD * water * surface.bypass_share[j]
            _step(top, lanes, curved)
            if has_deep:
                for j in range(lanes):
                    deep[WATER + j] = (
                        top[K + j] * top[DRAINING + j] * (ONE - surface.interflow_share[j])
                    )
                    deep[DEMAND + j] = top[DEMAND + j] * max(ZERO, ONE - top[DRYING + j])
                _step(deep, lanes, not has_deep)
            for j in range(lanes):
                runoff = top[WATER + j] * (ONE - top[SOAKING + j])
                passed[j] += THIRD * runoff * surface.runoff_recharge_share[j]
                drained[j] += weight * lowest[DRAINING + j]
                dried[j] += weight * top[DRYING + j]
        for j in range(lanes):
            kept = ONE if has_deep else ONE - surface.interflow_share[j]
            recharge[day, j] = passed[j] + kept * lowest[K + j] * drained[j] * f32(1 / 8)
            unmet[day, j] = top[DEMAND + j] * (ONE - dried[j] * f32(1 / 8))


@kernel(**_FAST)
def run_drains(recharge: Singles, unmet: Singles, aquifer: Aquifer) -> None:
    """Replace recharge by the seepage from a reservoir that also spills into drains.

    The reservoir's level is measured by its seepage, in mm/d.
    """
    level = aquifer.first_level
    for day in range(len(recharge)):
        for j in range(len(level)):
            net = recharge[day, j] - aquifer.uptake_share[j] * unmet[day, j]
            risen = level[j] + aquifer.daily_seepage[j] * (net - level[j])
            above = risen - aquifer.drain_onset[j]
            # The corner is rounded over 0.1 mm/d, to keep the objective smooth.
            spill = HALF * (above + np.sqrt(above * above + f32(0.01)))
            level[j] = recharge[day, j] = risen - aquifer.daily_spill[j] * spill
