"""AnnData in, as an object or a file, and the results back into it."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpuid
from gpuid.backend import memory
from gpuid.io import read_anndata
from gpuid.workflows import CellStudy, report
from tests.samples import command, two_clouds

anndata = pytest.importorskip("anndata")

EMBEDDING, TRUTH = two_clouds(150)
COUNTS = np.random.default_rng(0).gamma(2, size=(300, 20)).astype(np.float32)
COUNTS[COUNTS < 2] = 0


def names(prefix, n):
    return pd.Index([f"{prefix}{i}" for i in range(n)], dtype=object)


@pytest.fixture
def adata():
    obs = {
        "kind": pd.Categorical.from_codes(TRUTH, names("type ", 2)),
        "batch": pd.Categorical(np.arange(300) % 15),
        "depth": pd.array([None, *range(299)], dtype="Int64"),
    }
    with pd.option_context("future.infer_string", False):  # which older anndata cannot write
        yield anndata.AnnData(
            sparse.csr_matrix(COUNTS),
            pd.DataFrame(obs, names("cell", 300)),
            pd.DataFrame(index=names("gene", 20)),
            obsm={"X_pca": EMBEDDING},
            layers={"by column": sparse.csc_matrix(2 * COUNTS), "dense": 3 * COUNTS},
        )


@pytest.fixture
def path(adata, tmp_path):
    adata.write_h5ad(tmp_path / "cells.h5ad")
    return tmp_path / "cells.h5ad"


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({}, COUNTS),
        ({"layer": "by column"}, 2 * COUNTS),
        (
            {"layer": "dense", "columns": "gene7,gene1?", "drop": "gene19"},
            3 * COUNTS[:, [7, *range(10, 19)]],
        ),
        ({"obsm": "X_pca", "columns": "0:4"}, EMBEDDING[:, :4]),
        ({"obsm": "X_pca", "standardize": True}, EMBEDDING / EMBEDDING.std(axis=0)),
    ],
)
def test_objects_and_files_give_the_chosen_matrix(adata, path, capfd, keywords, expected):
    for source in (adata, path, anndata.read_h5ad(path, backed="r")):
        features = read_anndata(source, **keywords)
        np.testing.assert_array_equal(features.X, expected)
        assert features.rows["obs_name"][5] == "cell5"
        assert np.isnan(features.rows["depth"][0])
    flags = [f"--{name}" + f"={value}" * (value is not True) for name, value in keywords.items()]
    assert command(capfd, "twonn", path, "--json", *flags)[1]["d"] == gpuid.twonn(expected).d


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--obsm", "X_umap"], "no obsm/X_umap. It has embeddings (--obsm): X_pca"),
        (["--obsm", "X_pca", "--layer", "dense"], "not both"),
        (["--compare", "age"], "no column is named 'age'"),
        (["--transpose"], "--transpose is for tables"),
    ],
)
def test_a_bad_choice_is_named(path, capfd, flags, message):
    status, _, err = command(capfd, "hidalgo", path, "-o", path.parent / "out", *flags)
    assert (status, message in err) == (1, True)


def test_a_file_from_before_version_0_7_is_read(tmp_path):
    with h5py.File(path := tmp_path / "old.h5ad", "w") as file:
        file["X"] = COUNTS
        for part, n in zip(("obs", "var"), COUNTS.shape, strict=True):
            file[part] = np.array(
                [(f"{part}{i}", i) for i in range(n)], [("index", "S9"), ("n", int)]
            )
    features = read_anndata(path)
    np.testing.assert_array_equal(features.X, COUNTS)
    assert (features.columns[1], features.rows["n"][5]) == ("var1", 5)
    with pytest.raises(ValueError, match="save it again"):
        gpuid.analyze(features, study=CellStudy(annotate=True))


def test_a_file_without_x_gives_its_embedding(adata, path):
    adata.X = None
    adata.write_h5ad(path)
    np.testing.assert_array_equal(read_anndata(path, obsm="X_pca").X, EMBEDDING)
    with pytest.raises(ValueError, match=r"no X\. It has embeddings"):
        read_anndata(path)


def test_a_file_of_another_kind_is_named(tmp_path):
    (tmp_path / "x.h5ad").write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match=r"x\.h5ad: it is no readable"):
        read_anndata(tmp_path / "x.h5ad")


def test_a_sparse_matrix_that_cannot_fit_is_refused(path, monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda backend: COUNTS.nbytes - 1)
    with pytest.raises(MemoryError, match=r"X as a dense matrix.*--obsm"):
        read_anndata(path)
    assert read_anndata(path, columns="0:2").X.shape == (300, 2)


def test_results_go_back_into_the_object_only_on_request(adata):
    analysis = gpuid.analyze(read_anndata(adata[10:], obsm="X_pca"), 2, compare=["kind", "batch"])
    assert analysis.comparisons["kind"].effect > 0.9
    assert analysis.comparisons["batch"].categorical
    assert list(adata.obs) == ["kind", "batch", "depth"]
    analysis.annotate(adata, key="pca")
    np.testing.assert_array_equal(
        adata.obs["pca_region"].cat.codes, [-1] * 10 + [*analysis.result.labels]
    )
    assert np.isnan(adata.obsm["pca_probabilities"][:10]).all()
    np.testing.assert_allclose(adata.uns["pca"]["d"], analysis.result.d, atol=1e-4)
    with pytest.raises(ValueError, match="every analysed cell"):
        analysis.annotate(adata[:50].copy())
    whole = gpuid.analyze(adata, 1)
    whole.annotate()
    np.testing.assert_array_equal(adata.obs["gpuid_local_d"], whole.result.local_d)
    with pytest.raises(ValueError, match="no file to copy"):
        gpuid.analyze(adata, study=CellStudy(annotate=True))


def test_the_command_annotates_a_copy(path, capfd, monkeypatch):
    monkeypatch.setattr(report, "render", lambda *_, **text: {})
    before, out = path.read_bytes(), path.parent / "out"
    flags = "--obsm", "X_pca", "--compare", "kind", "-K", 2, "--annotate", "--json"
    with pd.option_context("future.infer_string", True):
        status, facts, err = command(capfd, "hidalgo", path, "-o", out, *flags)
    assert status == 0, err
    assert facts["effects"]["kind"] > 0.9
    assert path.read_bytes() == before
    copy = anndata.read_h5ad(out / "annotated.h5ad")
    np.testing.assert_array_equal(copy.X.toarray(), COUNTS)
    np.testing.assert_array_equal(
        copy.obs["gpuid_region"].astype(int), gpuid.load(out / "result.npz").labels
    )
    assert copy.uns["gpuid"]["representation"] == "obsm/X_pca"
    again = command(capfd, "hidalgo", out / "annotated.h5ad", "-o", out, "--overwrite", *flags)
    assert "would replace" in again[2]
    assert command(capfd, "hidalgo", out / "annotated.h5ad", "-o", out / "more", *flags)[0] == 0
    assert list(anndata.read_h5ad(out / "more" / "annotated.h5ad").obs) == list(copy.obs)
