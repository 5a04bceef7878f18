"""The series in a table reach the search as trajectory lengths, and nothing else does."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import gpuid
from gpuid.io import read_table
from tests.samples import command


def panel(n_series=60, n_times=20):
    """Series that start anywhere and take small steps, one after the other."""
    rng = np.random.default_rng(0)
    steps = 0.05 * rng.normal(size=(n_series, n_times, 4))
    X = (rng.normal(size=(n_series, 1, 4)) + steps.cumsum(axis=1)).reshape(-1, 4).round(6)
    series, time = np.divmod(np.arange(len(X)), n_times)
    return pd.DataFrame(X, columns=list("abcd")), series, time


def read(tmp_path, table, **keywords):
    table.to_csv(tmp_path / "t.csv", index=False)
    return read_table(tmp_path / "t.csv", **keywords)


VALUES, SERIES, TIME = panel()
NAMES = np.char.add("firm ", SERIES.astype(str))
FIRMS = VALUES.assign(firm=NAMES, sector=np.array([*"xy"])[SERIES % 2], year=2000 + TIME)
MARKED = {
    "a name and a year": FIRMS,
    "the latest year first": FIRMS.assign(year=2020 - TIME),
    "a code and a year": VALUES.assign(key=SERIES**3 + 7, year=2000 + TIME),
    "a name and a date": VALUES.assign(firm=NAMES, date=[f"{2000 + t}-12-31" for t in TIME]),
    "a name and a local date": VALUES.assign(firm=NAMES, date=[f"{t + 1}/2/2010" for t in TIME]),
    "a year alone": VALUES.assign(year=2000 + TIME),
    "a time alone": VALUES.assign(time=TIME / 2),
    "a run alone": VALUES.assign(run=SERIES),
}


@pytest.mark.parametrize("case", MARKED)
def test_series_are_marked_by_a_column_or_by_time(tmp_path, case):
    kept = TIME < 20 - SERIES % 7
    features = read(tmp_path, MARKED[case][kept])
    np.testing.assert_array_equal(features.X, VALUES[kept])
    assert features.search["trajectory_lengths"] == np.bincount(SERIES[kept]).tolist()


def test_a_missing_cell_shortens_only_its_own_series(tmp_path):
    features = read(tmp_path, FIRMS.assign(a=FIRMS.a.drop([20, 25])), drop_missing=True)
    assert features.search["trajectory_lengths"] == [20, 18] + [20] * 58


@pytest.mark.parametrize("by", ["class", "year", ["class", "year"], ["year", "class"], "a"])
def test_independent_rows_are_no_series_in_any_order(tmp_path, by):
    rng = np.random.default_rng(0)
    kind, year = rng.integers(0, 30, 900), rng.integers(2000, 2012, 900)
    X = rng.normal(size=(900, 4)) + 3 * rng.normal(size=(30, 4))[kind] + year[:, None] / 10
    table = pd.DataFrame(X, columns=list("abcd")).assign(**{"class": kind, "year": year})
    dated = table.assign(date=[f"day {day}" for day in [*rng.integers(0, 3000, 898), 0, 0]])
    for rows in (table.sort_values(by), dated):
        features = read(tmp_path, rows)
        assert (features.columns, features.search) == (tuple("abcd"), {})


@pytest.mark.parametrize("order", [np.argsort(TIME), np.random.default_rng(0).permutation(1200)])
def test_series_that_are_mixed_are_sorted_only_on_request(tmp_path, order):
    mixed = FIRMS.iloc[order]
    with pytest.raises(ValueError, match=r"each 'firm'.*'year'.*--sort-series"):
        read(tmp_path, mixed)
    features = read(tmp_path, mixed, sort_series=True)
    assert features.search == {"trajectory_lengths": [20] * 60}
    np.testing.assert_array_equal(features.rows["year"], FIRMS["year"])
    np.testing.assert_array_equal(features.X, mixed.iloc[features.rows["row"], :4])
    assert (features.rows["firm"][::20] == features.rows["firm"].reshape(60, 20).T).all()
    as_they_are = read(tmp_path, mixed, sort_series=False)
    np.testing.assert_array_equal(as_they_are.X, mixed.iloc[:, :4])
    assert as_they_are.search == {}
    unrelated = mixed.assign(**{name: VALUES[name].to_numpy() for name in "abcd"})
    assert read(tmp_path, unrelated.sample(frac=1, random_state=0)).search == {}


def test_a_row_that_was_entered_twice_does_not_hide_the_series(tmp_path):
    mixed = pd.concat([FIRMS, FIRMS[5:6]]).sort_values(["year", "firm"])
    lengths = read(tmp_path, mixed, sort_series=True).search["trajectory_lengths"]
    assert lengths == [21] + [20] * 59


def test_walkers_that_were_merged_by_time(tmp_path, capfd):
    noise = np.random.default_rng(0).normal(size=(4, 500, 4))
    values, time = (
        lfilter([1], [1, -0.9], noise, axis=1).reshape(-1, 4).round(6),
        np.arange(2000) % 500,
    )
    path, X = tmp_path / "COLVAR", np.c_[time / 2, values]

    def write(rows):
        np.savetxt(path, rows, "%.6f", header="! FIELDS time a b c d", comments="#")

    write(X[np.argsort(time, kind="stable")])
    assert "--sort-series" in command(capfd, "twonn", path)[2]
    apart = gpuid.twonn(X[:, 1:], exclude_window="auto", trajectory_lengths=[500] * 4)
    assert command(capfd, "twonn", path, "--sort-series", "--json")[1]["d"] == apart.d
    line = "hidalgo", path, "--sort-series", "--compare", path, "-o", tmp_path / "out"
    assert "would not sort" in command(capfd, *line)[2]
    write(X[np.lexsort((np.random.default_rng(0).random(2000), time))])
    with pytest.raises(ValueError, match="its own file"):
        read_table(path, sort_series=True)
    write(np.c_[np.arange(500) // 4, X[:500, 1:]])  # one walker, whose clock is too coarse
    assert read_table(path).search["trajectory_lengths"] == [500]
