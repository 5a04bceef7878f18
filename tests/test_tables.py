"""Tables as people save them give the same features, or a message that names the cause."""

import gzip
import sys

import h5py
import numpy as np
import pandas as pd
import pytest

from gpuid.io import read_table

_rng = np.random.default_rng(0)
X = np.c_[_rng.lognormal(8, 2, 130), _rng.normal(0, 1, (130, 2))].round(2)
FRAME = pd.DataFrame(X, columns=["sales", "b", "c"])
FIRMS = FRAME.assign(id=np.arange(7, 137), name=[f"Firm {i}, Ltd" for i in range(130)])
CLEAN = FIRMS.to_csv(index=False)
HEADER, *ROWS = CLEAN.splitlines()


def spelt(form, sep=";"):
    return FIRMS.to_csv(index=False, sep=sep, float_format=form)


def lines(*parts):
    return "\n".join(parts) + "\n"


def read(tmp_path, text, name="table.csv", **keywords):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(tmp_path / name, **keywords)


SAME = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": FIRMS.to_csv(index=False, sep="\t"),
    "semicolons": FIRMS.to_csv(index=False, sep=";"),
    "decimal commas": FIRMS.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FIRMS.to_csv(index=False, decimal=","),
    "decimal commas and spaces": FRAME.to_csv(index=False, sep=" ", decimal=",", header=False),
    "thousands": spelt("{:,.2f}".format, sep=","),
    "thousands with points": spelt(lambda v: f"{v:,.2f}".translate(str.maketrans(",.", ".,"))),
    "thousands with spaces": spelt(lambda v: f"{v:,.2f}".replace(",", "\u202f")),
    "typeset minus": CLEAN.replace("-", "−"),
    "accounts": spelt(lambda v: f"${v:.2f}" if v > 0 else f"(${-v:.2f})"),
    "percent": spelt("{:.0%}".format),
    "Fortran": spelt(lambda v: f"{v:.10E}".replace("E", "D")),
    "title": lines("Results 2024, draft", "", HEADER, *ROWS),
    "padded title": lines("Results,,,,", "Year,2024,,,", ",,,,", HEADER, *ROWS),
    "units row": lines(HEADER, "EUR,m,m,,", *ROWS),
    "blank rows": lines(HEADER, "", *ROWS[:5], ",,,,", "  ", *ROWS[5:], "", ""),
    "comments": lines("# made today", HEADER, *ROWS[:120], "# restart", *ROWS[120:]),
    "repeated header": lines(HEADER, *ROWS[:120], HEADER, *ROWS[120:]),
    "total and remark": lines(HEADER, *ROWS, "1e6,3,4,,", "Source: a survey").replace(
        "1e6,3,4,,", "Total,3,4,,"
    ),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "line break in a cell": CLEAN.replace("Firm 3,", "Firm\n3,"),
    "no header": FRAME.to_csv(index=False, header=False),
    "pandas' index": FRAME.to_csv(),
    "pandas' numbered columns": pd.DataFrame(X).to_csv(index=False),
    "both of those": pd.DataFrame(X).to_csv(),
    "shuffled index": FRAME.set_axis(_rng.permutation(130)).to_csv(),
    "R's row names": FIRMS.to_csv(sep=" ", index_label=False, quoting=2),
    "aligned": FRAME.to_string(index=False),
    "whitespace with a title": "Run number 3 of many\n" + FRAME.to_string(index=False),
    "time with no name": pd.DataFrame(np.c_[np.arange(130) / 3, X]).to_csv(
        header=False, index=False, float_format="%.3f"
    ),
    "short rows": lines(HEADER, *ROWS[:110], *(row.rpartition(',"')[0] for row in ROWS[110:])),
    "quotes after spaces": FIRMS.to_csv(index=False, quoting=1).replace('","', '", "'),
    "a row of commas in a cell": CLEAN.replace("Firm 3,", "Firm\na, b, c, d, e,"),
    "remarks after rows": FRAME.to_string(index=False).replace("\n", " # checked\n"),
    "an atlas's labels": pd.DataFrame(X, columns=[2, 4, 6]).to_csv(index=False),
    "headings with numbers": FRAME.to_csv(index=False, header=["Before", "1 week", "2 weeks"]),
    "codes that are mostly digits": FRAME.assign(drive=[*"444fr"] * 26).to_csv(index=False),
    "a sample's index": FRAME.set_axis(_rng.choice(10**6, 130)).to_csv(),
    "dates and postcodes": FRAME.assign(day="01.02.2024", zip="01234").to_csv(index=False),
}


@pytest.mark.parametrize("form", SAME)
def test_every_spelling_gives_the_same_features(tmp_path, form):
    np.testing.assert_allclose(read(tmp_path, SAME[form]).X, X, rtol=1e-12)


REFUSED = {
    "line 2 has an empty cell": lines(HEADER, ",1,2,3,x", *ROWS),
    "line 2 has 'about 5'": lines(HEADER, "about 5,1,2,3,x", *ROWS),
    "line 1 has 'inf'": "inf,1.5,2.5\n" + SAME["no header"],
    "column 'b': line 122 has 'n/a'": lines(HEADER, *ROWS[:120], "1,n/a,2,3,x", *ROWS[120:]),
    "line 132 has '1,5'": SAME["semicolons"] + "1,5;2;3;4;x\n",
    "line 132 has 2 values, where others have 3": SAME["aligned"] + "\n1.0 2.0",
    "line 132 has 6 values": CLEAN + "1,2,3,4,x,y\n",
    "line 124 has '#DIV/0!'": lines(
        HEADER, "", *ROWS[:120], "#DIV/0!,1,2,3,x", *ROWS[120:]
    ).replace("Firm 3,", "Firm\n3,"),
    "kg": spelt("{:.2f} kg".format),
    r"'1,234' may be 1234 or 1.234.*--decimal": "a;b\n1,234;5,678\n2,345;6,789\n",
    "not utf-8 text.*--encoding": CLEAN.replace("Firm", "Café").encode("cp1252"),
    "found no rows": HEADER,
    "a header but no rows": ",$\n,$",
    "no feature among its columns": "id,name\n1,a\n2,b\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_ambiguous_or_broken_is_named(tmp_path, message):
    with pytest.raises(ValueError, match=f"table.csv.*{message}"):
        read(tmp_path, REFUSED[message])


def test_options_settle_what_is_ambiguous(tmp_path):
    assert read(tmp_path, "a;b\n1,234;5,678\n2,345;6,789\n", decimal=",").X[0, 0] == 1.234
    features = read(tmp_path, CLEAN.replace("Firm", "Café").encode("utf-16"), encoding="utf-16")
    assert features.rows["name"][0] == "Café 0, Ltd"


def test_other_columns_are_kept_and_reported(tmp_path):
    features = read(tmp_path, CLEAN)
    assert features.columns == ("sales", "b", "c")
    assert features.rows["id"][0] == 7
    assert "id (an index), name (text)" in features.notes[1]
    assert features.search == {}


def test_columns_of_different_units_are_reported_and_can_be_scaled(tmp_path):
    assert "hardly count: b, c" in read(tmp_path, CLEAN).notes[-1]
    np.testing.assert_allclose(read(tmp_path, CLEAN, standardize=True).X, X / X.std(axis=0))


@pytest.mark.parametrize("name", ["table.csv", "table.parquet", "table.npy"])
def test_rows_with_missing_cells_are_dropped_only_on_request(tmp_path, name):
    path, holed = tmp_path / name, FRAME.copy()
    holed.loc[[3, 60], "b"] = holed.loc[[3, 9, 11], "c"] = np.nan
    holed.assign(remark=["x", None] * 65).to_csv(tmp_path / "table.csv", index=False, na_rep="NA")
    holed.to_parquet(tmp_path / "table.parquet")
    np.save(tmp_path / "table.npy", holed)
    features = read_table(path, drop_missing=True)
    np.testing.assert_array_equal(features.X, holed.dropna())
    np.testing.assert_array_equal(features.rows["row"], holed.dropna().index)
    np.testing.assert_array_equal(features.kept, holed.notna().all(axis=1))
    assert "Left out 4 of the 130 rows" in " ".join(features.notes)
    if name != "table.npy":
        with pytest.raises(ValueError, match=r"4 of the 130 rows.*--drop-missing.*: c, b$"):
            read_table(path)


def test_dropping_missing_cells_hides_no_fault_and_is_offered_only_if_it_helps(tmp_path):
    with pytest.raises(ValueError, match=r"line 133 has 'l\.5'"):
        read(tmp_path, lines(HEADER, *ROWS, ",1,2,3,x", "l.5,1,2,3,x"), drop_missing=True)
    with pytest.raises(ValueError, match=r"Leave out the columns that have gaps \(--drop\): c"):
        read(tmp_path, FRAME.assign(c=FRAME.c[:2]).to_csv(index=False), drop_missing=True)


def test_a_parquet_column_of_lists_is_the_matrix(tmp_path):
    path = tmp_path / "t.parquet"
    frame = FIRMS.assign(tokens=[[1] * (i % 3) for i in range(130)], vector=list(-X))
    frame.to_parquet(path)
    features = read_table(path)
    np.testing.assert_array_equal(features.X, -X)
    np.testing.assert_array_equal(features.rows["sales"], X[:, 0])
    frame.assign(other=[None, *X[1:]]).to_parquet(path)
    with pytest.raises(ValueError, match=r"--key\): vector, other"):
        read_table(path)
    np.testing.assert_array_equal(read_table(path, key="other", drop_missing=True).X, X[1:])


def test_what_is_not_read_says_what_to_pass(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((5, 4, 3)))
    with pytest.raises(ValueError, match=r"X.reshape\(len\(X\), -1\) for 5 points"):
        read_table(tmp_path / "x.npy")
    for name, cure in (("x.pt", "numpy.save"), ("x.extxyz", "--top"), ("x.xyz", "--top")):
        with pytest.raises(ValueError, match=cure):
            read(tmp_path, "", name)


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"columns": ["c", "id"]}, ("c", "id")),
        ({"columns": "b,0"}, ("b", "sales")),
        ({"columns": "1:3"}, ("b", "c")),
        ({"columns": ["s*", 2]}, ("sales", "c")),
        ({"drop": "b"}, ("sales", "c")),
    ],
)
def test_columns_can_be_chosen(tmp_path, keywords, expected):
    features = read(tmp_path, CLEAN, **keywords)
    assert features.columns == expected
    np.testing.assert_array_equal(features.X, FIRMS[list(expected)])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("x", "no column matches 'x'.*sales"),
        ("name", "not hold numbers"),
        pytest.param("9" * 5000, "no column matches", id="long"),
    ],
)
def test_a_bad_choice_is_named(tmp_path, columns, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, CLEAN, columns=columns)


def test_colvar_gives_periods_and_frames_and_survives_a_restart(tmp_path):
    head = "#! FIELDS time phi d metad.bias\n#! SET min_phi -pi\n#! SET max_phi pi"
    body = [f" {i / 2} {b} {c} {a}" for i, (a, b, c) in enumerate(X)]
    text = gzip.compress(lines(head, *body[:110], head, *body[110:]).encode())
    features = read(tmp_path, text, "COLVAR.gz")
    np.testing.assert_array_equal(features.X, X[:, 1:])
    assert features.search["period"].tolist() == [2 * np.pi, np.inf]
    assert features.search["exclude_window"] == "auto"


def test_xvg_takes_its_names_from_the_legends(tmp_path):
    head = '# gmx\n@    xaxis  label "Time (ps)"\n@ s0 legend "Coul. recip."\n@ s1 legend "LJ"'
    features = read(tmp_path, lines(head, *(f"{a} {b} {c}" for a, b, c in X), "&"), "e.xvg")
    assert features.columns == ("Coul. recip.", "LJ")
    np.testing.assert_array_equal(features.rows["Time (ps)"], X[:, 0])


def test_several_files_are_matched_by_column_name(tmp_path):
    paths = [tmp_path / "a.csv", tmp_path / "b.parquet", tmp_path / "c.csv"]
    FRAME[:50].to_csv(paths[0], index=False)
    FRAME[50:][["c", "b", "sales"]].to_parquet(paths[1], index=False)
    FRAME[["b", "c"]].to_csv(paths[2], index=False)
    features = read_table(paths[:2])
    np.testing.assert_array_equal(features.X, X)
    assert features.search["trajectory_lengths"] == [50, 80]
    with pytest.raises(ValueError, match="differ in the columns sales"):
        read_table(paths)


def test_npy_stays_mapped_even_without_its_first_column(tmp_path):
    np.save(tmp_path / "x.npy", np.c_[np.arange(130) * 0.1, X])
    features = read_table(tmp_path / "x.npy", drop=0)
    assert isinstance(features.X, np.memmap)
    np.testing.assert_array_equal(features.X, X)


def test_archives_give_their_only_matrix_or_ask_which(tmp_path):
    np.savez(tmp_path / "one.npz", X=X, y=X[:, 0])
    np.savez(tmp_path / "vectors.npz", time=np.arange(130), **FRAME)
    with h5py.File(tmp_path / "two.h5", "w") as file:
        file["run/a"], file["run/b"] = X, -X
    FIRMS.set_index(X[:, 0] * 2).to_parquet(tmp_path / "t.parquet")
    for name, key in (
        ("one.npz", None),
        ("vectors.npz", None),
        ("two.h5", "/run/a"),
        ("t.parquet", None),
    ):
        np.testing.assert_array_equal(read_table(tmp_path / name, key=key).X, X)
    with pytest.raises(ValueError, match=r"--key\): run/a, run/b"):
        read_table(tmp_path / "two.h5")
    with pytest.raises(ValueError, match=r"--key\): X, y"):
        read_table(tmp_path / "one.npz", key="Z")


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.h5", "x.parquet", "x.xlsx", "x.csv.gz"])
def test_a_file_of_another_kind_is_named(tmp_path, name):
    with pytest.raises(ValueError, match=name):
        read(tmp_path, CLEAN, name)


def test_a_missing_library_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[tables\]"'):
        read(tmp_path, "", "x.h5")
