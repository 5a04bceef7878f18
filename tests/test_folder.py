"""A folder of results holds one whole run, whatever happens to its writer."""

import errno
import itertools
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpuid.workflows.csv_files import write_csv
from gpuid.workflows.folder import replacing

OUTPUTS = ("summary.json", "*.csv")
MINE = {"notes.txt": "mine", "mine.csv": "mine too", "ck/state": "a checkpoint"}
STEPS = ("mkdir", "symlink", "link", "replace", "unlink", "rmdir", "fsync")


def run(name, *tables):
    files = {f"{table}.csv": name for table in tables}
    return files | {"summary.json": json.dumps({"run": name, "files": [*files, "summary.json"]})}


OLD, NEW = run("old", "a", "b", "only_old"), run("new", "a", "b", "only_new")


def write(folder, files, overwrite=True):
    with replacing(folder, OUTPUTS, overwrite) as staging:
        for name, text in files.items():
            (staging / name).write_text(text)


def seen(folder):
    paths = [*folder.glob("[!.]*"), *folder.glob("ck/*")]
    return {str(path.relative_to(folder)): path.read_text() for path in paths if path.is_file()}


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "out", OLD)
    (tmp_path / "out" / "ck").mkdir()
    for name, text in MINE.items():
        (tmp_path / "out" / name).write_text(text)
    return tmp_path / "out"


def before_each_step(patch, action, steps=STEPS):
    for name in steps:
        step = getattr(os, name)
        patch.setattr(os, name, lambda *a, _step=step, **k: action() or _step(*a, **k))


def moments(folder, monkeypatch):
    """Copies of the folder as a kill before each step of a write would leave it."""
    copies, busy = [], []

    def copy():
        if not busy:
            busy.append(True)
            copies.append(shutil.copytree(folder, f"{folder}{len(copies)}", symlinks=True))
            busy.clear()

    with monkeypatch.context() as patch:
        before_each_step(patch, copy)
        write(folder, NEW)
    return list(map(Path, copies))


def test_a_kill_at_any_step_leaves_one_whole_run_which_the_next_replaces(folder, monkeypatch):
    copies = moments(folder, monkeypatch)
    states = [state for state, _ in itertools.groupby(map(seen, copies))]
    assert states == [OLD | MINE, NEW | MINE]
    for copy in [*copies, folder]:
        write(copy, third := run("third", "a"))
        assert seen(copy) == third | MINE
        assert len(list(copy.iterdir())) == len(third | MINE)
        assert not any(path.is_symlink() for path in copy.iterdir())


def test_a_disk_without_links_never_mixes_runs(folder, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "no links here")

    monkeypatch.setattr(Path, "symlink_to", refuse)
    states = list(map(seen, moments(folder, monkeypatch)))
    assert seen(folder) == NEW | MINE
    assert any("summary.json" not in state for state in states)
    for state in states:
        assert not {"old", "new"} <= set(state.values())
        assert "summary.json" not in state or state in (OLD | MINE, NEW | MINE)


def test_a_disk_that_fills_at_any_step_keeps_the_old_run(folder, monkeypatch):
    for n_steps in itertools.count():
        left = iter(range(n_steps))

        def spend(left=left):
            if next(left, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            before_each_step(patch, spend, ("mkdir", "symlink", "link", "fsync"))
            try:
                write(folder, NEW)
                break
            except OSError as error:
                assert error.filename == str(folder)
        assert seen(folder) == OLD | MINE
        assert not list(folder.glob(".*"))
    assert n_steps > 10
    assert seen(folder) == NEW | MINE


def test_a_failed_first_run_leaves_no_folder_and_no_file_is_replaced_unasked(tmp_path):
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "out", OUTPUTS, False):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match=r"notes\.txt"):
        write(tmp_path, {"notes.txt": "not in the patterns"}, overwrite=False)
    assert seen(tmp_path) == {"notes.txt": "mine"}


def test_of_two_writers_of_a_new_folder_the_loser_says_that_it_exists(tmp_path):
    folder = tmp_path / "out"
    with (
        pytest.raises(FileExistsError, match="out exists"),
        replacing(folder, OUTPUTS, False) as own,
    ):
        write(folder, NEW, overwrite=False)
        (own / "a.csv").write_text("too late")
    assert seen(folder) == NEW


def test_sheets_read_back_and_hold_no_formula(tmp_path):
    columns = {
        'a,"b"': np.array(['x,"y"\nz', "=1+1", "-1.10", None], dtype=object),
        "strand": np.array(["+", "-", "-A1", "+"]),
        "single": np.array([0.1, np.nan, -2.5, 0.1], np.float32),
        "whole": np.array([3.0, 1e15, 3, -1]),
        "double": np.array([1 / 3, np.inf, np.nan, np.nan]),
    }
    write_csv(tmp_path / "t.csv", columns)
    table = pd.read_csv(tmp_path / "t.csv", dtype=str, keep_default_na=False)
    assert table.to_dict("list") == {
        'a,"b"': ['x,"y"\nz', "'=1+1", "-1.10", ""],
        "strand": ["+", "-", "'-A1", "+"],
        "single": ["0.1", "", "-2.5", "0.1"],
        "whole": ["3", "1000000000000000", "3", "-1"],
        "double": [str(1 / 3), "inf", "", ""],
    }
