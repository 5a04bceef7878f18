"""Saved files and checkpoints: nothing is lost, and a wrong file gives a clear error."""

import errno
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import gpuid
from gpuid._storage import Checkpoint, archive
from gpuid._storage.checkpoint import fingerprint
from gpuid.backend import select_backend
from tests.sameness import assert_same

X = np.random.default_rng(0).normal(size=(60, 3))


@pytest.fixture
def graph():
    indices = (np.arange(60)[:, None] + [1, 2, 3]) % 60
    return gpuid.NeighborGraph(indices, np.sort(np.abs(X)), "periodic", [6.0, None, 2.5], 4)


@pytest.fixture
def saved(graph, tmp_path):
    graph.save(tmp_path / "graph.npz")
    return tmp_path / "graph.npz"


def test_a_graph_comes_back_as_it_was(device, tmp_path):
    graph = gpuid.knn(select_backend(device).asarray(X), 4, period=[6, None, 3], device=device)
    graph.save(tmp_path / "no suffix")
    assert_same(gpuid.load(tmp_path / "no suffix"), graph)
    assert [path.name for path in tmp_path.iterdir()] == ["no suffix"]


@pytest.mark.parametrize(
    "options", [{"K": "auto"}, {"K": 4, "model": "published", "zeta_prior": (1, 1), "seed": None}]
)
def test_a_result_comes_back_as_it_was(options, tmp_path):
    result = gpuid.hidalgo(X, n_draws=20, device="cpu", **options)
    result.save(tmp_path / "result.npz")
    loaded = gpuid.load(tmp_path / "result.npz")
    assert_same(loaded, result)
    assert loaded.summary() == result.summary() and isinstance(loaded.settings["seed"], int)


def test_numpy_alone_reads_the_file(graph, saved):
    with np.load(saved, allow_pickle=False) as file:
        header = json.loads(file["gpuid_header"].item())
        np.testing.assert_array_equal(file["distances"], graph.distances)
    assert (header["format_version"], header["package_version"]) == (3, gpuid.__version__)
    assert header["content"]["period"] == [6.0, None, 2.5]


def test_a_truncated_file_is_a_clear_error(saved):
    whole = saved.read_bytes()
    for length in (4, 100, len(whole) // 2, len(whole) - 1):
        saved.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"graph\.npz is truncated or damaged"):
            gpuid.load(saved)


def test_no_flipped_bit_gives_a_wrong_result(graph, saved):
    whole, refused = saved.read_bytes(), 0
    for place in range(0, len(whole), 7):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << place % 8
        saved.write_bytes(damaged)
        try:
            assert_same(gpuid.load(saved), graph)
        except ValueError as error:
            assert "graph.npz" in str(error)
            refused += 1
    assert refused > 0.9 * len(whole) / 7


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda file: np.savez(file, labels=X), "not a file that gpuid wrote"),
        (lambda file: np.save(file, X), "not a file that gpuid wrote"),
        (lambda file: pickle.dump(X, file), "not a file that gpuid wrote"),
        (lambda file: None, "is empty"),
        (lambda file: np.savez(file, gpuid_header=np.array({})), "damaged.*pickle"),
        (lambda file: archive.write_archive(file, "checkpoint", {}), "pass it as checkpoint="),
        (lambda file: archive.write_archive(file, "NeighborGraph", {}), "does not hold the fields"),
    ],
)
def test_a_foreign_file_is_a_clear_error(tmp_path, write, message):
    with (tmp_path / "file").open("wb") as file:
        write(file)
    with pytest.raises(ValueError, match=message):
        gpuid.load(tmp_path / "file")


def test_a_newer_file_is_a_clear_error(graph, saved, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(archive, "FORMAT_VERSION", 99)
        future.setattr(archive, "__version__", "9.0")
        graph.save(saved)
    with pytest.raises(ValueError, match=r"format version 99, from gpuid 9\.0.*Upgrade"):
        gpuid.load(saved)


@pytest.fixture
def fill_the_disk(monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    return lambda: monkeypatch.setattr(os, "fsync", no_space)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(graph, saved, fill_the_disk):
    fill_the_disk()
    with pytest.raises(OSError, match=r"No space.*graph\.npz'"):
        gpuid.NeighborGraph(graph.indices, 2 * graph.distances).save(saved)
    assert_same(gpuid.load(saved), graph)
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and permissions")
def test_saving_respects_what_is_at_the_path(graph, saved):
    saved.chmod(0o600)
    link, pipe = saved.with_name("link"), saved.with_name("pipe")
    link.symlink_to(saved)
    graph.save(link)
    assert link.is_symlink() and saved.stat().st_mode & 0o777 == 0o600
    os.mkfifo(pipe)
    with pytest.raises(ValueError, match="plain file"):
        graph.save(pipe)
    assert pipe.is_fifo()


def test_stages_are_saved_one_by_one_and_read_by_a_later_run(tmp_path):
    path, early = tmp_path / "run.npz", {"done": X > 0, "shape": (2, [3]), "inner": {"x": X.copy()}}
    checkpoint = Checkpoint.open(path, X, {"K": 2})
    assert checkpoint.load("search") is None and not checkpoint.due()
    checkpoint.save("search", early)
    early["inner"]["x"] += 1  # a run goes on changing its arrays
    for sweep in (1, 2):
        checkpoint.save("sampler", {"sweep": sweep})
    resumed = Checkpoint.open(path, np.asfortranarray(X), {"K": np.int64(2)})
    assert_same(resumed.load("search"), {**early, "inner": {"x": X}})
    assert resumed.load("sampler") == {"sweep": 2}


def test_a_checkpoint_of_another_run_is_refused_and_untouched(tmp_path, saved, monkeypatch):
    path, changed = tmp_path / "run.npz", X.copy()
    changed[31, 1] = np.nextafter(changed[31, 1], 9)
    Checkpoint.open(path, X, {"K": 2, "seed": 0}).save("search", {"x": X})
    (tmp_path / "notes.txt").write_text("a year of work")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for file, data, seed, message in [
        (path, changed, 0, "other data"),
        (path, X, 1, "seed was 0, now 1"),
        (saved, X, 0, "holds a NeighborGraph"),
        (tmp_path / "notes.txt", X, 0, "not a file that gpuid wrote"),
    ]:
        with pytest.raises(ValueError, match=message):
            Checkpoint.open(file, data, {"K": 2, "seed": seed})
    monkeypatch.setattr("gpuid._storage.checkpoint.__version__", "9.0")
    with pytest.raises(ValueError, match=r"not 9\.0"):
        Checkpoint.open(path, X, {"K": 2, "seed": 0})
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_checkpoint_that_cannot_be_written_fails_before_the_run(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"run\.npz'"):
        Checkpoint.open(tmp_path / "no folder" / "run.npz", X, {})


def test_a_full_disk_costs_neither_the_checkpoint_nor_the_run(tmp_path, fill_the_disk, recwarn):
    checkpoint = Checkpoint.open(tmp_path / "run.npz", X, {})
    checkpoint.save("sampler", {"sweep": 1})
    fill_the_disk()
    checkpoint.save("sampler", {"sweep": 2})
    assert "No space" in str(recwarn.pop(gpuid.GpuidWarning).message)
    assert checkpoint.load("sampler") == {"sweep": 1}


def test_fingerprints_follow_the_values(device, graph):
    assert fingerprint(select_backend(device).asarray(X)) == fingerprint(X.tolist())
    others = [X, X.reshape(3, -1), X[::-1], graph, (graph.indices, X), scipy.sparse.csr_array(X)]
    assert len(set(map(fingerprint, others))) == len(others)


def test_files_of_format_version_1_load_in_every_later_release():
    """Never write these files again: they stand for the files that users have kept."""
    folder = Path(__file__).with_name("data")
    graph = gpuid.load(folder / "version1_graph.npz")  # of 0, 1, 3 and 7.5 on a circle of length 8
    assert graph.indices.tolist() == [[3, 1], [0, 3], [1, 0], [0, 1]] and graph.period == 8
    assert graph.distances.tolist() == [[0.5, 1], [1, 1.5], [2, 3], [0.5, 1.5]]
    result = gpuid.load(folder / "version1_result.npz")
    assert result.sizes.tolist() == np.bincount(result.labels).tolist() == [40, 24]
    assert result.trace["d"].shape == (2, 8, 2) and result.settings["seed"] == 7
    assert "64 points" in result.summary() and json.dumps(result.to_dict())
    assert result.pairs is None and "not compared at one radius" in result.summary()
    neighbors = np.flatnonzero(result.labels == 0)[None, :20]
    assert result.predict_proba(neighbors, np.arange(1.0, 21)[None]).argmax() == 0


def test_files_of_format_version_2_load_in_every_later_release():
    result = gpuid.load(Path(__file__).with_name("data") / "version2_result.npz")
    assert result.sizes.tolist() == np.bincount(result.labels).tolist() == [55, 45]
    assert result.pairs["verdict"].tolist() == ["different"] and "radius" in result.summary()
    assert result.radius_curves["d"].shape == (2, 12) and result.notes[0].startswith("Warning: ")
    assert json.dumps(result.to_dict())


def test_files_of_format_version_3_load_in_every_later_release():
    result = gpuid.load(Path(__file__).with_name("data") / "version3_result.npz")
    assert result.sizes.tolist() == np.bincount(result.labels, minlength=3).tolist() == [60, 60, 0]
    assert np.isnan(result.d).tolist() == result.empty.tolist() and result.decisions["K"][0] == 2
    assert result.pairs["reason"][0] in result.summary() and result.d_plateau[0] < 1.5
    assert json.dumps(result.to_dict())
