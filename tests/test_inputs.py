"""Inputs that break other tools, each through the function, the estimator and the command."""

import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import spatial
from scipy.spatial.distance import cdist

import gpuid
from gpuid.workflows import report
from tests import samples

pytestmark = pytest.mark.filterwarnings("ignore::gpuid.ConvergenceWarning")  # short runs


def G(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


X, _ = samples.two_clouds(200)
APART = np.vstack([np.pad(G(1000, 1), ((0, 0), (0, 4))), G(1000, 5, seed=1) + 50])


@pytest.fixture(params=["function", "estimator", "command"])
def way(request, tmp_path, capfd, monkeypatch):
    """``way.hidalgo`` gives a result, and ``way.twonn`` a dimension. Errors are ValueErrors."""
    if request.param == "function":
        return SimpleNamespace(hidalgo=gpuid.hidalgo, twonn=lambda X, **k: gpuid.twonn(X, **k).d)
    if request.param == "estimator":
        return SimpleNamespace(
            hidalgo=lambda X, **k: gpuid.Hidalgo(**k).fit(X).result_,
            twonn=lambda X, **k: gpuid.TwoNN(**k).fit(X).d_,
        )
    monkeypatch.setattr(report, "render", lambda *_, **text: {})  # most of a small run's time

    def run(name, X, *more, **keywords):
        np.save(tmp_path / "X.npy", X)
        flags = [f"--{k.replace('_', '-')}={v}".replace("--K=", "-K") for k, v in keywords.items()]
        status, facts, err = samples.command(
            capfd, name, tmp_path / "X.npy", "--json", *flags, *more
        )
        if status:
            assert err.splitlines()[-1].startswith("gpuid: error: ")
            raise ValueError(err.splitlines()[-1])
        return facts

    def hidalgo(X, **keywords):
        run("hidalgo", X, "-o", tmp_path / "out", "--overwrite", **keywords)
        return gpuid.load(tmp_path / "out" / "result.npz")

    return SimpleNamespace(hidalgo=hidalgo, twonn=lambda X, **k: run("twonn", X, **k)["d"])


def assert_finite(result):
    for dimensions in (result.d, *result.d_interval.T):
        np.testing.assert_array_equal(np.isfinite(dimensions), ~result.empty)
    for name in ("p", "p_interval", "probabilities", "local_d"):
        assert np.isfinite(getattr(result, name)).all(), name
    np.testing.assert_allclose(result.probabilities.sum(axis=1), 1, atol=1e-4)


def last_bit_changed():
    wide = (G(500, 5) @ G(5, 768, seed=1)).astype(np.float32)
    return wide, np.vstack(
        [wide, np.nextafter(wide[:50], np.sign(G(50, 768, 2), dtype="f4") * 1e9)]
    )


def angles(wrap):
    return wrap(X / 2.5 + 3)


TURN = {"metric": "periodic", "period": 2 * np.pi}
IN_PLUS_MINUS_PI = angles(lambda a: np.angle(np.exp(1j * a)))
UNWRAPPED = angles(lambda a: a + 2 * np.pi * np.round(3 * G(*X.shape)))
# The plain input and its keywords, then what must give the same, with the repeats that it has.
SAME = {
    "a tenth repeated": (APART, {}, np.vstack([APART, APART[::10], APART[:1]]), {}, 201),
    "every row twice": (X, {}, np.vstack([X, X]), {}, len(X)),
    "repeats but for the last bit": (last_bit_changed()[0], {}, last_bit_changed()[1], {}, 50),
    "tiny": (X, {}, X * 1e-20, {}, 0),
    "huge": (X, {}, X * 1e20, {}, 0),
    "shifted": (X, {}, X + 1e4, {}, 0),
    "zero columns": (X, {}, np.pad(X, ((0, 0), (2, 30))), {}, 0),
    "precomputed": (X, {}, cdist(X, X), {"metric": "precomputed"}, 0),
    "angles from 0": (IN_PLUS_MINUS_PI, TURN, angles(lambda a: a % (2 * np.pi)), TURN, 0),
    "unwrapped angles": (IN_PLUS_MINUS_PI, TURN, UNWRAPPED, TURN, 0),
}


@pytest.mark.parametrize("case", SAME)
def test_the_same_data_in_another_form_gives_the_same(way, case):
    plain, plain_keywords, other, keywords, n_repeats = SAME[case]
    expected = gpuid.hidalgo(plain, K=2, n_draws=50, **plain_keywords)
    found = way.hidalgo(other, K=2, n_draws=50, **keywords)
    np.testing.assert_allclose(found.d, expected.d, rtol=1e-4)
    np.testing.assert_array_equal(found.labels[: len(plain)], expected.labels)
    assert found.n_repeats == n_repeats
    if n_repeats:
        originals = cdist(other[len(plain) :], plain).argmin(axis=1)
        np.testing.assert_array_equal(found.labels[len(plain) :], found.labels[originals])
    assert way.twonn(other, **keywords) == pytest.approx(gpuid.twonn(plain, **plain_keywords).d)


def test_the_clouds_with_repeats_have_their_dimensions(way):
    np.testing.assert_allclose(way.hidalgo(SAME["a tenth repeated"][2], K=2).d, [1, 5], rtol=0.12)


@pytest.mark.parametrize("estimate", [gpuid.decimation, gpuid.gride, gpuid.one_dimension_test])
@pytest.mark.parametrize("case", ["precomputed", "every row twice", "unwrapped angles"])
def test_the_other_estimators_give_the_same_too(estimate, case):
    plain, plain_keywords, other, keywords, _ = SAME[case]
    found = estimate(other, **keywords).to_dict()
    for name, expected in estimate(plain, **plain_keywords).to_dict().items():
        assert found[name] == pytest.approx(expected, rel=1e-6)


def circle(n):
    t = np.random.default_rng(0).uniform(0, 2 * np.pi, n)
    return np.c_[np.cos(t), np.sin(t)]


EXACT = {
    "a plane far from 0": (np.pad(G(20_000, 2) + 100, ((0, 0), (0, 30))).astype("f4"), 2),
    "a dense circle": (circle(100_000), 1),
    "one column much larger": (G(3000, 4) * [1e4, 1, 1, 1], None),
}


@pytest.mark.parametrize("case", EXACT)
def test_what_float32_products_get_wrong(way, case):
    points, d = EXACT[case]
    distinct = np.unique(points[:, :4].astype(float), axis=0)
    r = spatial.KDTree(distinct).query(distinct, 3)[0]
    found = way.twonn(points)
    # A few pairs that differ only by rounding count as repeats.
    assert found == pytest.approx((len(r) - 1) / np.log(r[:, 2] / r[:, 1]).sum(), rel=5e-3)
    assert d is None or found == pytest.approx(d, rel=0.03)


def with_value(value):
    spoilt = X.copy()
    spoilt[17, 3] = spoilt[40, 1] = value
    return spoilt


GRID = np.indices((12, 12, 12)).reshape(3, -1).T[np.random.default_rng(0).permutation(12**3)]
DISTANCES = cdist(X[:50], X[:50])
BAD_DATA = {
    "a grid": (GRID * 0.1, {}, "ties"),
    "small integers": (np.random.default_rng(0).integers(0, 5, (2000, 4)), {}, "ties"),
    "no rows": (np.empty((0, 3)), {}, r"(no rows|0 sample).*\(0, 3\).*(at least|minimum)"),
    "1-D": (X[:, 0], {}, "2-?D.*1-?D"),
    "3-D": (X.reshape(20, 20, 6), {}, "2-D.*3-D|dim 3.*2"),
    "NaN": (with_value(np.nan), {}, "NaN at row 17, column 3"),
    "infinity": (with_value(-np.inf), {}, "infinity at row 17, column 3"),
    "not square": (DISTANCES[:40], {"metric": "precomputed"}, "square"),
    "negative": (-DISTANCES, {"metric": "precomputed"}, "negative"),
}


@pytest.mark.parametrize("case", BAD_DATA)
def test_bad_data_is_named(way, case):
    points, keywords, message = BAD_DATA[case]
    with pytest.raises(ValueError, match=message):
        way.hidalgo(points, K=2, **keywords)
    with pytest.raises(ValueError, match=message):
        way.twonn(points, **keywords)


@pytest.mark.parametrize(
    ("points", "keywords", "message"),
    [
        (X[:3], {"K": 1, "q": 3}, "at least 4 .*got 3"),
        (X[:10], {"K": 11}, "K = 11 .* 10"),
        # With a NaN in the data, these show that the settings are checked first.
        (with_value(np.nan), {"K": 2, "n_draws": 0}, "n_draws"),
        (with_value(np.nan), {"K": 2, "zeta": 1.0}, r"zeta.*0\.5"),
        (with_value(np.nan), {"K": 2, "zeta": 0.4}, r"zeta.*0\.5"),
    ],
)
def test_bad_settings_are_named(way, points, keywords, message):
    with pytest.raises(ValueError, match=message):
        way.hidalgo(points, **keywords)


@pytest.mark.parametrize("model", ["potts", "published"])
@pytest.mark.parametrize(
    "keywords", [{"K": 2, "q": 1}, {"K": 4}, {"K": 4, "p_prior": 1e-8}], ids=str
)
def test_extreme_settings_give_a_finite_result(way, model, keywords):
    assert_finite(way.hidalgo(G(300, 3), model=model, n_draws=100, **keywords))


@pytest.mark.parametrize("model", ["potts", "published"])
def test_one_component_agrees_with_twonn(way, model):
    result = way.hidalgo(G(1000, 4), K=1, model=model)
    assert_finite(result)
    assert result.d[0] == pytest.approx(way.twonn(G(1000, 4)), rel=0.01)


def test_predict_labels_new_rows_however_their_angles_are_wrapped():
    points, truth = samples.two_clouds(225)
    points = points / 2.5 + 3
    model = gpuid.Hidalgo(K=2, **TURN).fit(points[:400])
    labels = model.predict(points[400:])
    assert labels.shape == (50,)
    assert (labels == truth[400:]).mean() > 0.9
    for form in (points % (2 * np.pi), points - 4 * np.pi):
        np.testing.assert_allclose(
            model.predict_proba(form[400:]), model.predict_proba(points[400:]), atol=1e-6
        )


def test_twenty_ratios_fitted_by_hand(way):
    points = G(20, 3)
    r = np.sort(cdist(points, points), axis=1)
    x = np.sort(np.log(r[:, 2] / r[:, 1]))[:18]
    right, wrong = (x @ -np.log(1 - np.arange(i, 18 + i) / 20) / (x @ x) for i in (1, 0))
    assert way.twonn(points, method="fit") == pytest.approx(right)
    assert right > 1.1 * wrong


def test_constant_voxels_are_left_out_and_counted(tmp_path, capfd):
    nibabel = pytest.importorskip("nibabel")
    image, brain, _ = samples.scan()
    nibabel.Nifti1Image(image.get_fdata() * brain[..., None], image.affine).to_filename(
        tmp_path / "bold.nii"
    )
    voxels = gpuid.io.read_bold(tmp_path / "bold.nii")
    assert voxels.n_constant == (~brain).sum() > brain.sum()
    _, facts, err = samples.command(capfd, "twonn", tmp_path / "bold.nii", "--json")
    assert facts["n_points"] == brain.sum()
    assert f"{voxels.n_constant:,} constant voxels are left out" in err
    assert gpuid.TwoNN().fit(voxels.X).result_.n_points == brain.sum()


def odd_input(rng):
    """Finite data of a random size, type and scale, with repeats, ties and outliers."""
    n, d = rng.choice([1, 2, 3, 4, 5, 9, 21, 22, 60, 250]), rng.choice([1, 2, 3, 17])
    points = rng.choice([rng.normal, rng.standard_cauchy, rng.exponential])(size=(n, d))
    for spoil in rng.permutation(7)[: rng.integers(4)]:
        points = [
            lambda p: p.round(rng.integers(3)),
            lambda p: p[rng.integers(0, max(1, n // rng.integers(1, 9)), n)],
            lambda p: p * 10.0 ** rng.uniform(-8, 8, (n, 1)),
            lambda p: p * 10.0 ** rng.uniform(-8, 8, d),
            lambda p: p + 10.0 ** rng.integers(17),
            lambda p: p * (rng.random((n, d)) < 0.4),
            lambda p: np.cumsum(p, axis=0),
        ][spoil](points)
    points = points * 10.0 ** rng.choice([0, 0, 0, -300, -30, 30, 250])
    dtype = rng.choice(["f8", "f8", "f4", "f2", "i8", "u1"])
    fits = np.abs(points).max() < {"f8": np.inf, "f4": 1e38, "f2": 6e4}.get(dtype, 1e9)
    return (points.astype(int) if dtype == "u1" and fits else points).astype(
        dtype if fits else "f8"
    )


@pytest.mark.parametrize("seed", range(6))
def test_any_finite_input_gives_a_finite_result_or_a_named_error(seed):
    rng, n_results = np.random.default_rng(seed), 0
    for _ in range(40):
        points, before = (data := odd_input(rng)), data.copy()
        search = [{}, {}, {"metric": "cosine"}, {"period": 3.0}, {"exclude_window": "auto"}]
        search = search[rng.integers(5)]
        K, model = [1, 2, 3, 7, "auto"][rng.integers(5)], str(rng.choice(["potts", "published"]))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            warnings.simplefilter("error", RuntimeWarning)
            try:
                analysis = gpuid.analyze(points, K, model=model, n_warmup=20, n_draws=20, **search)
                fit = gpuid.twonn(points, "fit", **search)
            except ValueError as error:
                causes = ("ties", "at least", "neighbours are needed", "is undefined", "the limit")
                causes += ("too short", "rounded")
                assert any(cause in str(error) for cause in causes), error
                continue
        n_results += 1
        assert_finite(analysis.result)
        assert np.isfinite([analysis.twonn.d, *analysis.twonn.interval, *fit.interval]).all()
        assert np.isfinite(analysis.gride.interval).all()
        np.testing.assert_array_equal(points, before)
    assert n_results >= 5


@pytest.mark.parametrize("model", ["potts", "published"])
@pytest.mark.parametrize("seed", range(3))
def test_shifting_scaling_and_rotating_change_nothing(model, seed):
    rng = np.random.default_rng(seed)
    points = gpuid.datasets.gaussians((2, 4, 7), (200, 300, 150), seed, seed=seed)[0]
    rotation = np.linalg.qr(rng.normal(size=(12, 7)))[0].T
    moved = (points @ rotation + rng.normal(0, 100, 12)) * 10 ** rng.uniform(-9, 9)
    first, second = (gpuid.hidalgo(data, K=3, model=model, n_draws=100) for data in (points, moved))
    np.testing.assert_allclose(second.d, first.d, rtol=1e-4)
    np.testing.assert_array_equal(second.labels, first.labels)
    assert gpuid.twonn(moved).d == pytest.approx(gpuid.twonn(points).d)
