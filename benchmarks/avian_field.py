"""The patrol list and the alarms on real tracks: 88 griffons, and seven pumas with checked kills.

``python -m benchmarks.avian_field [gatherings|kills|deaths|other_alarms|phone]``
"""

import logging
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.avian_sites import INFER, is_daylight, nearest, run
from benchmarks.timing import print_table, reference_folder, run_sections
from fieldsteps import AvianSettings
from fieldsteps.avian.alarms.status import bird_status
from fieldsteps.avian.inputs.combine import read
from fieldsteps.avian.inputs.fixes import read_fixes
from fieldsteps.avian.inputs.times import DAY, HOUR

CARNIVORE = AvianSettings(guild="carnivore")
MONTH = pd.Timedelta(days=28)


def griffons(reference):
    frame = pd.read_parquet(reference / "avian/checked/griffons_2021.parquet")
    return frame.set_axis(["bird", "timestamp", "lon", "lat", "ground-speed"], axis=1)


def pumas(reference):
    frame = pd.read_csv(reference / "avian/checked/pumas_2015.csv", parse_dates=[1])
    return frame.set_axis(["bird", "timestamp", "lon", "lat"], axis=1)


def on_morning(tracks, morning, settings):
    """A run on the four weeks before a morning."""
    month = tracks[tracks["timestamp"].between(morning - MONTH, morning)]
    return run(month, settings.model_copy(update={"as_of": morning.to_pydatetime()}))


def gathering_counts(tracks, every=1):
    """Each morning's gatherings with three birds lately: in all, and among the first three."""
    for day in tracks["timestamp"].dt.floor("D").drop_duplicates().sort_values()[3::every]:
        morning = day + pd.Timedelta(hours=28)  # 07:00 in Israel
        outcome = on_morning(tracks, morning, INFER)
        lately = outcome.frame[outcome.frame["timestamp"] > morning - pd.Timedelta(hours=36)]
        sites = outcome.result.ranked.query("kind == 'daytime'").sort_values("rank")
        has_three = sites["clust_id"].map(lately.groupby("clust_id")["bird"].nunique()) >= 3
        yield int(has_three.sum()), int(has_three[:3].sum())


def kill_scores(reference, settings):
    """Each checked cluster's finding, with its rank and priority on the morning after it ended."""
    tracks = pumas(reference)
    checks = pd.read_csv(reference / "avian/checked/puma_checks_2015.csv", parse_dates=[1, 2])
    checks = checks.rename(columns={"longitude": "lon", "latitude": "lat"})
    eight = pd.Timedelta(hours=11)  # 08:00 in Argentina
    for morning, some in checks.groupby((checks["last"] - eight).dt.ceil("D") + eight):
        sites = on_morning(tracks, morning, settings).result.ranked
        for row, check in some.iterrows():
            since = sites[sites["last_time"] >= check["first"]]
            [metres], [site] = nearest(some.loc[[row]], since) if len(since) else ([np.inf], [0])
            # A cluster of the team's that is no site of ours comes last.
            if metres > max(100, settings.d / 2):
                yield check["kill"], 1000, 0.0
            else:
                yield check["kill"], *since.iloc[site][["rank", "priority"]]


def planted_death(fixes, fix, rng):
    """The next 30 hours, if the bird died at this fix. Its tag keeps the times that it really had.

    Position errors have heavy tails, and 95% are within 68 m, as were those of a real fallen tag.
    """
    end = fixes.times[fix] + 30 * HOUR
    is_dead = (fixes.tracks.codes == fixes.tracks.codes[fix]) & (fixes.times > fixes.times[fix])
    errors = 15.5 * rng.normal(size=(is_dead.sum(), 2))
    errors /= np.sqrt(rng.chisquare(3, (len(errors), 1)) / 3)
    points = fixes.points.copy()
    points[is_dead] = points[fix] + np.pad(errors, [(0, 0), (0, 1)])
    return replace(fixes, points=points).take(fixes.times <= end), end


def found_deaths(tracks, is_candidate, count):
    """The share of planted deaths that are alarms 30 hours later."""
    fixes, rng = read_fixes(read([tracks], INFER), INFER), np.random.default_rng(0)
    birds, times = fixes.tracks.codes, fixes.times
    # The extract lacks some days, so a death is planted only where the tag's record goes on.
    is_break = (np.diff(times, append=0) > 16 * HOUR) | (np.diff(birds, append=-1) != 0)
    goes_on = times[is_break][np.cumsum(is_break) - is_break] >= times + 30 * HOUR
    candidates = np.flatnonzero(goes_on & is_candidate.to_numpy()[fixes.rows])
    found = []
    for fix in rng.choice(candidates, count, replace=False):
        statuses = bird_status(*planted_death(fixes, fix, rng), INFER)["status"]
        found.append(statuses[birds[fix]] == "motionless")
    return np.mean(found)


def alarm_episodes(tracks, settings, every):
    """Bird-days, alarms of stillness and the birds in them, judged ``every`` few hours."""
    fixes = read_fixes(read([tracks], settings), settings)
    alarms, birds, last_alarmed = 0, 0, {}
    for moment in np.unique(fixes.times // (every * HOUR) + 1) * every * HOUR:
        status = bird_status(fixes.take(fixes.times <= moment), moment, settings)
        still = status[status["status"] == "motionless"]
        begun = still[still["since"] > [last_alarmed.get(bird, 0) for bird in still.index]]
        alarms, birds = alarms + begun["party"].nunique(), birds + len(begun)
        last_alarmed |= still["last_time"].to_dict()
    return len({*zip(fixes.tracks.codes, fixes.times // DAY, strict=True)}), alarms, birds


def gatherings(reference):
    there, top = np.array([*gathering_counts(griffons(reference))]).T
    possible = int(there.clip(max=3).sum())
    header = ["Mornings", "Places that such a site could fill", "Filled", "%"]
    row = len(there), possible, int(top.sum()), 100 * top.sum() / possible
    print_table("First three gatherings with three or more birds in 36 hours", header, [row])


def kills(reference):
    def rows():
        wide = AvianSettings(guild="carnivore", d=500, match_thresh=175)
        for name, settings in {"Default": CARNIVORE, "The vultures' d": wide}.items():
            kill, rank, priority = np.array([*kill_scores(reference, settings)], float).T
            aucs = roc_auc_score(kill, -rank), roc_auc_score(kill, priority)
            yield name, len(kill), int(kill.sum()), *aucs

    header = ["Settings", "Checks", "Kills", "AUC of the rank", "AUC of the priority"]
    print_table("Checked puma clusters, on the morning after", header, rows())


def deaths(reference):
    tracks = griffons(reference)
    by_day, on_ground = is_daylight(tracks), tracks["ground-speed"] <= 2.5
    places = {"On the ground by day": on_ground & by_day, "In flight": ~on_ground}
    places["By night"] = on_ground & ~by_day
    rows = ((name, 200, 100 * found_deaths(tracks, where, 200)) for name, where in places.items())
    print_table("Planted deaths of griffons", ["At a fix", "Deaths", "Alarm at 30 hours, %"], rows)


def other_alarms(reference):
    def rows():
        tracks = griffons(reference)
        yield "Griffons", *alarm_episodes(tracks, INFER, 2)
        # Each half is run alone, so it knows fewer roosts.
        is_odd = pd.factorize(tracks["bird"], sort=True)[0] % 2 == 1
        is_late = tracks["timestamp"] > tracks["timestamp"].median()
        halves = {"odd birds": is_odd, "even birds": ~is_odd, "early": ~is_late, "late": is_late}
        for name, half in halves.items():
            yield f"Griffons, {name}", *alarm_episodes(tracks[half], INFER, 2)
        yield "Pumas", *alarm_episodes(pumas(reference), CARNIVORE, 12)
        for name in ["etosha_vultures", "storks_10min"]:
            tracks = pd.read_csv(reference / f"avian/inputs/{name}.csv.gz")
            yield name, *alarm_episodes(tracks, INFER, 2)

    header = ["Tracks", "Days", "Alarms", "Animals in them", "Alarms in 1,000 days"]
    print_table(
        "Alarms of stillness in the tracks as they are. Some are real",
        header,
        ((*row, 1000 * row[2] / row[1]) for row in rows()),
    )


def phone(reference):
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        run(griffons(reference)).save(folder)
        flags = ["--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 390, "height": 844})
        page.goto((folder / "report.html").as_uri())
        box = page.locator("#patrol").bounding_box()
        row = [int(box["y"] + box["height"]), page.evaluate("document.body.scrollHeight")]
        row += [(folder / "sites.gpx").read_text().count("<wpt")]
        row += [len((folder / "message.txt").read_text())]
    header = ["Pixels to the list's end", "Whole page", "Waypoints", "Characters of the message"]
    print_table("The griffons' report on a phone of 390 by 844 pixels", header, [row])


if __name__ == "__main__":
    logging.disable()
    if folder := reference_folder():
        run_sections([gatherings, kills, deaths, other_alarms, phone], folder)
    else:
        print("These benchmarks need the reference data. Set FIELDSTEPS_REFERENCE.")
