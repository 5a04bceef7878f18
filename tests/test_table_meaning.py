"""Ordinary tables give the right dimension or a named error, by function and command."""

import csv
import gzip
import io

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpuid
from gpuid.io import read_table
from gpuid.io.tables import load_table
from gpuid.workflows import report
from tests.samples import command

N = 1500
RNG = np.random.default_rng(0)
G = RNG.normal(size=(N, 3)).round(6)
FRAME = pd.DataFrame(G, columns=["a", "b", "c"])
TIME = np.arange(N) / 2


def saved(tmp_path, content, name="table.csv"):
    path = tmp_path / name
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.fixture(params=["function", "command"])
def dimension(request, capfd):
    """The number of points and the TWO-NN dimension of some files. Errors are ValueErrors."""

    def by_function(*paths, **keywords):
        features = read_table(paths, **keywords)
        result = gpuid.twonn(features.X, **features.search)
        return result.n_points, result.d

    def by_command(*paths, **keywords):
        flags = [
            f"--{name}" + f"={value}" * (value is not True) for name, value in keywords.items()
        ]
        status, facts, err = command(capfd, "twonn", *paths, "--json", *flags)
        if status:
            raise ValueError(err)
        return facts["n_points"], facts["d"]

    return by_function if request.param == "function" else by_command


def of(X, **search):
    return len(X), pytest.approx(gpuid.twonn(X, **search).d, rel=1e-6)


@pytest.fixture
def points(tmp_path, capfd, monkeypatch):
    """Run the whole command, and give its facts and the columns of its table of points."""
    monkeypatch.setattr(report, "render", lambda *_, **text: {})

    def run(path, *flags):
        out = tmp_path / "out"
        status, facts, err = command(capfd, "hidalgo", path, "-K", 1, "-o", out, "--json", *flags)
        assert status == 0, err
        header, *rows = csv.reader((out / "points.csv").read_text().splitlines())
        return facts, dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))

    return run


MEASURED = ["NO", "Ts", "steps", "T", "time", "frame", "ID", "index", "year", "run", "hours.work"]


def test_a_measurement_is_a_feature_whatever_its_name(tmp_path, dimension):
    X = RNG.normal(size=(N, len(MEASURED)))
    assert dimension(saved(tmp_path, pd.DataFrame(X, columns=MEASURED))) == of(X)


def test_counts_are_features_under_the_names_of_indices(tmp_path):
    counts = FRAME.assign(NO=RNG.poisson(40, N), steps=RNG.normal(8000, 2000, N).round())
    assert read_table(saved(tmp_path, counts)).columns == tuple(counts)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("Time (ps)", np.sort(RNG.random(N)), "time"),
        ("t_ns", RNG.permutation(TIME), "time"),
        ("time", RNG.choice([0, 0.5, 6], N), "time"),
        ("Ts", TIME, "an index"),
        ("timestamp", RNG.uniform(1.6e9, 1.7e9, N), "time"),
        ("unit", RNG.permutation(N) // 30, "a counter"),
        ("No.", RNG.choice(10**6, N, replace=False), "an index"),
        ("patient", RNG.choice(10**6, N, replace=False), "an index"),
        ("user_id", RNG.integers(0, 300, N), "an index"),
        ("key", RNG.choice(20 * N, N, replace=False), "an index"),
        ("Label", RNG.integers(0, 3, N), "a label"),
        ("visit", 20240101 + np.arange(N) % 12 * 100 + np.arange(N) % 28, "a date"),
    ],
)
def test_values_that_bear_out_a_role_are_left_out(tmp_path, name, values, role):
    features = read_table(saved(tmp_path, FRAME.assign(**{name: values})))
    np.testing.assert_array_equal(features.X, G)
    assert f"{name} ({role})" in features.notes[1]


@pytest.mark.parametrize("name", ["salary", "time", "t", "T", "steps", "target"])
def test_a_measurement_stays_however_whole_or_sorted_it_is(tmp_path, name):
    rng = np.random.default_rng(1)
    for n in (60, 400, N):
        normal = rng.normal(size=n)
        for values in (normal, np.rint(6e4 + 15e3 * normal), np.rint(5e6 * np.exp(normal / 4))):
            table = FRAME[:n].assign(**{name: values})
            for rows in (table, table.sort_values(name), table.sort_values(name)[::-1]):
                features = read_table(saved(tmp_path, rows))
                assert (features.columns, features.search) == (tuple(table), {})


def test_quantiles_are_features_and_ranks_can_be_named(tmp_path):
    quantiles = FRAME.rank(pct=True)
    for rows in (quantiles, quantiles.sort_values(FRAME.columns[0])):
        assert read_table(saved(tmp_path, rows)).columns == tuple(FRAME)
    with pytest.raises(ValueError, match=r"an index.*--columns"):
        read_table(saved(tmp_path, FRAME.rank()))
    assert read_table(saved(tmp_path, FRAME.rank()), columns="*").columns == tuple(FRAME)


def test_whole_amounts_in_the_millions_have_a_dimension(tmp_path, dimension):
    X = np.c_[np.rint(5e6 + 1e6 * G), G[::-1, 0] / 10]
    table = pd.DataFrame(X, columns=["revenue", "cost", "assets", "margin"])
    assert dimension(saved(tmp_path, table), standardize=True) == of(X / X.std(axis=0))


def test_a_bias_is_known_without_its_energy(tmp_path):
    names = "time d.x d.y d.z metad.acc pull.d_cntr pull.d_work"
    np.savetxt(
        tmp_path / "COLVAR", np.c_[TIME, G, 50 * G[::-1]], header=f"! FIELDS {names}", comments="#"
    )
    assert read_table(tmp_path / "COLVAR").columns == ("d.x", "d.y", "d.z")


def test_an_array_is_never_guessed_at(tmp_path, dimension):
    X = np.c_[np.arange(N) / N, G]
    np.save(tmp_path / "x.npy", X)
    np.savez(tmp_path / "x.npz", X=X)
    assert dimension(tmp_path / "x.npy") == dimension(tmp_path / "x.npz") == of(X)


def with_names(sep=",", **odd):
    names = [odd.get(f"row{i}", f"n{i}") for i in range(N)]
    return "".join(
        sep.join(map(str, row)) + "\n"
        for row in [["a", "name", "b", "c"], *np.c_[G[:, 0], names, G[:, 1:]]]
    )


def damaged(content):
    packed = bytearray(gzip.compress(content.encode(), compresslevel=0))
    packed[packed.index(b"0.", len(packed) // 2)] = ord(
        "1"
    )  # still a number, so only the checksum tells
    return bytes(packed)


REFUSED = {
    "empty at first": (
        FRAME.assign(c=np.where(TIME < 60, np.nan, G[:, 2])),
        "'c': line 2 has an empty",
    ),
    "nearly empty": (FRAME.assign(c=FRAME.c[501:504]), "'c': line 2 has an empty"),
    "words at first": (FRAME.assign(c=["<0.1"] * 120 + [*G[120:, 2]]), "'c': line 2 has '<0.1'"),
    "stray quotes": (with_names(row300='"x', row700='y"'), "quotation mark on line 302"),
    "stray quotes at once": (with_names(row5='"', row6='"'), "quotation mark on line 7"),
    "a stray quote at first": (with_names(row0='"x'), "quotation mark"),
    "stray quotes among spaces": (with_names(" ", row300='"x', row700='y"'), "mark on line 302"),
    "stray quotes in an index": (
        FRAME.to_csv().replace("\n300,", '\n"300,').replace("\n700,", '\n700",'),
        "quotation mark on line 302",
    ),
    "checksum.gz": (damaged(FRAME.to_csv()), "incorrect data check"),
    "checksum of spaces.gz": (damaged(FRAME.to_string()), "CRC check failed"),
    "cut.gz": (gzip.compress(FRAME.to_csv().encode())[:-3000], "Truncated"),
    "scrambled.gz": (gzip.compress(b"")[:10] + b"\xff" * 99, "decompressing"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_rows_and_columns_are_never_lost_in_silence(tmp_path, dimension, case):
    content, message = REFUSED[case]
    with pytest.raises(ValueError, match=message):
        dimension(saved(tmp_path, content, case))


@pytest.mark.parametrize("mark", ["@", "#"])
def test_a_name_that_looks_like_a_comment_keeps_its_row(tmp_path, dimension, mark):
    names = [f"{mark * (i % 2 == 0)}n{i}" for i in range(N)]
    text = FRAME.set_axis(names).to_csv(sep=" ", index_label="name")
    assert dimension(saved(tmp_path, f"# made by a script\n{text}# 1 2 3\n")) == of(G)


def test_a_quote_within_a_cell_is_text(tmp_path, dimension):
    assert dimension(saved(tmp_path, with_names(row300='5" disk', row700='3" disk'))) == of(G)


def test_row_points_at_the_inputs_row(tmp_path, points):
    gaps = FRAME.mask(np.isin(np.arange(N), [0, 7, 400])[:, None].repeat(3, axis=1))
    path = saved(tmp_path, gaps.to_csv(index=False).replace("\n", "\n\n", 9))
    features = read_table(path)
    np.testing.assert_array_equal(pd.read_csv(path).iloc[features.rows["row"]], features.X)
    assert "Rows with every cell empty are left out: 3." in features.notes
    assert points(path)[1]["row"] == [str(i) for i in range(N) if i not in (0, 7, 400)]


def test_carried_columns_stay_as_typed(tmp_path, points):
    carried = {
        "class": ["3"] * 300 + ["A"] * (N - 300),
        "serial": [str(i if i < 200 else 1234567890123456789 + i) for i in range(N)],
        "group": ["1.10", "1.1"] * (N // 2),
        "risk": [f"{value:.2f}" for value in G[:, 0]],
    }
    path = saved(tmp_path, FRAME.assign(**carried))
    features = read_table(path, drop="risk")
    for name in ("class", "serial", "group"):
        assert features.rows[name].tolist() == carried[name]
    np.testing.assert_allclose(features.rows["risk"], G[:, 0], atol=0.0051)
    written = points(path, "--compare", "risk")[1]
    assert {name: written[name] for name in carried} == carried


@pytest.mark.parametrize(("width", "sep"), [(7000, ",")])
def test_a_very_wide_table_is_read(tmp_path, width, sep):
    X = RNG.normal(size=(11, width))
    text = sep.join(f"x{j}" for j in range(width)) + "\n"
    text += "".join(sep.join(map(repr, row)) + "\n" for row in X.tolist())
    np.testing.assert_array_equal(read_table(saved(tmp_path, text)).X, X)


def test_a_broken_link_is_named(tmp_path, dimension):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["good"], file["X"] = G, h5py.ExternalLink("gone.h5", "/X")
    for keywords in ({}, {"key": "X"}):
        with pytest.raises(ValueError, match="link 'X' is broken"):
            dimension(tmp_path / "x.h5", **keywords)
    assert dimension(tmp_path / "x.h5", key="good") == of(G)


@pytest.mark.parametrize("name", ["x.npz", "x.h5"])
def test_vectors_beside_a_matrix_can_be_compared(tmp_path, points, name):
    arrays = {"X": G, "y": G[:, :1] > 0, "kind": np.array([b"a", b"b"] * (N // 2)), "k": [1, 2]}
    np.savez(tmp_path / "x.npz", **arrays, pickled=np.full(N, None))
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.update(arrays)
    np.testing.assert_array_equal(read_table(tmp_path / name).variable("y"), G[:, 0] > 0)
    assert set(points(tmp_path / name, "--compare=y", "--compare=kind")[0]["effects"]) == {
        "y",
        "kind",
    }


def test_a_sparse_matrix_is_read(tmp_path, dimension):
    sparse.save_npz(tmp_path / "x.npz", sparse.csr_array(np.pad(G, ((0, 0), (2, 9)))))
    assert dimension(tmp_path / "x.npz") == of(G)


def test_a_table_of_time_series_can_be_transposed(tmp_path, dimension):
    series = RNG.normal(size=(40, 3)) @ G[:300].T + 100 * RNG.random(300)
    parcels = [f"parcel {k}" for k in range(300)]
    path = saved(tmp_path, pd.DataFrame(series, columns=parcels).assign(time=2.0 * np.arange(40)))
    features = read_table(path, transpose=True)
    assert (features.rows["name"].tolist(), features.search) == (parcels, {})
    assert dimension(path, transpose=True) == of(series.T)
    scaled = (series - series.mean(axis=0)) / series.std(axis=0)
    assert dimension(path, transpose=True, standardize=True) == of(scaled.T)


def block(header, *columns):
    text = io.StringIO()
    np.savetxt(text, np.column_stack(columns), " %.6f", header=header, comments="")
    return text.getvalue()


FIELDS = "#! FIELDS time a b c"
COLVAR = block(FIELDS, TIME, G)
FIRST_TRY = G[:1000].copy()
FIRST_TRY[800:] += RNG.normal(size=(200, 3)) * np.logspace(-6, -2, 200)[:, None]
BEFORE, AFTER = block(FIELDS, TIME[:1000], FIRST_TRY), block(FIELDS, TIME[800:], G[800:])
XVG = '@    title "{}"\n@    xaxis  label "Time (ps)"\n@    yaxis  label "{}"\n@TYPE xy'
FRAMES = {"exclude_window": "auto"}
SAME_FRAMES = {
    "a restart": BEFORE + AFTER,
    "a restart with no header": BEFORE + AFTER.partition("\n")[2],
    "a restart that soon differs": block(FIELDS, TIME[:1000], np.r_[G[:800], -G[:200]]) + AFTER,
    "a restart from the beginning": BEFORE + COLVAR,
    "two restarts": BEFORE + block(FIELDS, TIME[900:950], FIRST_TRY[900:950]) + AFTER,
    "a restart at the last frame": block(FIELDS, TIME[:801], G[:801]) + AFTER,
    "a restart within a line": BEFORE[:-14] + AFTER,
    "another order": BEFORE + block("#! FIELDS time c a b", TIME[800:], G[800:, [2, 0, 1]]),
    "a bias added": BEFORE + block(f"{FIELDS} m.bias", TIME[800:], G[800:], G[800:, 0] * 9),
    "OPES": block(
        f"{FIELDS} opes.neff opes.nker opes.zed m.bias m.acc", TIME, G, G[::-1], G[::-1, 1:]
    ),
    "a short last line": COLVAR + " 750.000000 0.12",
    "a cut last number": COLVAR + " 750.000000 0.123456 0.123456 1.1",
    "no last newline": COLVAR.rstrip(),
    "sets.xvg": "".join(
        block(f"@ with g{j}\n" + XVG.format("projection", f"vec {j + 1}"), TIME, G[:, j]) + "&\n"
        for j in range(3)
    ),
    "a restart.xvg": XVG.format("", "nm")
    + "\n"
    + (BEFORE + AFTER + " 750.0 0.").replace(FIELDS, ""),
}


@pytest.mark.parametrize("case", SAME_FRAMES)
def test_a_simulations_file_gives_each_frame_once(tmp_path, dimension, case):
    path = saved(tmp_path, SAME_FRAMES[case], case)
    features = read_table(path)
    np.testing.assert_array_equal(features.X, G)
    np.testing.assert_array_equal(features.rows["time"], TIME)
    assert features.search == {**FRAMES, "trajectory_lengths": [N]}
    assert len(load_table(path)) == N
    assert dimension(path) == of(G, **FRAMES)
    for sign, word in (
        ("restart", "later copies"),
        ("a short", "Half-written"),
        ("a cut", "Half-"),
    ):
        assert sign not in case or word in " ".join(features.notes)


def test_a_restart_in_another_file_counts_once(tmp_path, dimension):
    paths = saved(tmp_path, BEFORE, "bck.0.COLVAR"), saved(tmp_path, AFTER, "COLVAR")
    features = read_table(paths)
    np.testing.assert_array_equal(features.X, G)
    assert features.rows["trajectory"].tolist() == ["bck.0.COLVAR"] * 800 + ["COLVAR"] * 700
    assert dimension(*paths) == of(G, **FRAMES, trajectory_lengths=[800, 700])


def test_other_runs_with_the_same_times_lose_no_frame(tmp_path):
    runs = [block(FIELDS, TIME[:500], np.r_[G[:1], part[1:]]) for part in np.split(G, 3)]
    paths = saved(tmp_path, runs[0] + runs[1], "COLVAR"), saved(tmp_path, runs[2], "COLVAR.2")
    features = read_table(paths, stride=3)
    assert features.search["trajectory_lengths"] == [167] * 3
    assert features.rows["trajectory"][::167].tolist() == ["COLVAR", "COLVAR (2)", "COLVAR.2"]
    np.testing.assert_array_equal(features.rows["time"], np.tile(TIME[:500:3], 3))
    np.testing.assert_array_equal(features.kept, np.tile(np.arange(500) % 3 == 0, 3))
    turns = np.arange(N // 2).reshape(-1, 50).repeat(2, axis=0).ravel()  # of two walkers
    assert len(read_table(saved(tmp_path, block(FIELDS, turns, G))).X) == N


@pytest.mark.parametrize(
    "time", [np.rint(1.9 * TIME), np.r_[TIME[::2], TIME[1::2]]], ids=["coarse", "interleaved"]
)
def test_frames_that_no_restart_wrote_again_stay(tmp_path, time):
    np.savetxt(tmp_path / "COLVAR", np.c_[time, G], header="! FIELDS time a b c", comments="#")
    np.testing.assert_array_equal(read_table(tmp_path / "COLVAR").X, G)


def test_a_stride_applies_to_a_table_of_frames(tmp_path, dimension):
    path = saved(tmp_path, FRAME.assign(**{"Time (ns)": TIME}))
    assert dimension(path, stride=4) == of(G[::4], **FRAMES)
    np.testing.assert_array_equal(read_table(path, stride=4).rows["time"], TIME[::4])


def test_a_feature_that_a_restart_lacks_is_named(tmp_path):
    path = saved(tmp_path, BEFORE + block("#! FIELDS time a b", TIME[1000:], G[1000:, :2]))
    with pytest.raises(ValueError, match=r"'c': line 1003 .*missing"):
        read_table(path)


@pytest.mark.parametrize(
    ("low", "high", "period"),
    [
        ("-pi/2", "pi/2", np.pi),
        ("-PI", "+PI", 2 * np.pi),
        ("0", "1e-1", 0.1),
        ("-0.5*pi", "2pi", 2.5 * np.pi),
        ("0", "tau", None),
        ("0", "pi/0", None),
        ("0", ".pi", None),
    ],
)
def test_periods_are_read_however_they_are_spelt(tmp_path, dimension, low, high, period):
    path = saved(tmp_path, block(f"{FIELDS}\n#! SET min_b {low}\n#! SET max_b {high}", TIME, G))
    if period is None:
        with pytest.raises(ValueError, match=f"period, '{high}'"):
            dimension(path)
    else:
        assert dimension(path) == of(G, **FRAMES, period=[np.inf, period, np.inf])


@pytest.mark.parametrize("title", ["Average Dihedral: backbone", "Angles", None])
def test_gromacs_angles_are_periodic_and_without_their_average(tmp_path, dimension, title):
    angles = ((G * 40) % 360 - 180).round(3)
    average = [angles.mean(axis=1)] if title else []  # gmx gangle -oall writes none
    text = block(XVG.format(title or "Angle", "Angle (degrees)"), TIME, *average, angles)
    assert dimension(saved(tmp_path, text, "angles.xvg")) == of(angles, **FRAMES, period=360)


def test_a_ramachandran_table_is_periodic(tmp_path):
    rows = "".join(f"{phi:.2f} {psi:.2f} ALA-2\n" for phi, psi in 40 * G[:, :2])
    path = saved(tmp_path, f'@ xaxis label "Phi"\n@ yaxis label "Psi"\n{rows}', "rama.xvg")
    assert read_table(path).search["period"].tolist() == [360, 360]


def test_sets_are_named_and_must_share_their_times(tmp_path):
    text = SAME_FRAMES["sets.xvg"]
    assert read_table(saved(tmp_path, text, "p.xvg")).columns == ("vec 1", "vec 2", "vec 3")
    with pytest.raises(ValueError, match="other values of 'Time"):
        read_table(saved(tmp_path, text + block("", TIME + 1, G[:, 0]), "p.xvg"))


def test_real_plumed_files_give_their_numbers(real_data):
    for name in ("COLVAR", "folded.dat.gz"):
        features = read_table(path := real_data / "chignolin" / name)
        np.testing.assert_array_equal(np.c_[features.rows["time"], features.X], np.loadtxt(path))
