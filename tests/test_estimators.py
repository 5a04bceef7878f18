"""The scikit-learn estimators."""

import inspect
import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import is_clusterer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gpuid
from gpuid.backend import to_host
from tests import samples

X, TRUTH = samples.two_clouds(250)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [gpuid.TwoNN(), gpuid.Hidalgo(), gpuid.Hidalgo(K=2)], ids=str)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator)
    assert sum(result["status"] == "passed" for result in results) > 30


@pytest.mark.parametrize(
    ("estimator", "function"), [(gpuid.Hidalgo, gpuid.hidalgo), (gpuid.TwoNN, gpuid.twonn)]
)
def test_defaults_are_those_of_the_functions(estimator, function):
    defaults = {**inspect.signature(gpuid.knn).parameters, **inspect.signature(function).parameters}
    for name, value in estimator().get_params().items():
        assert value == (None if name == "random_state" else defaults[name].default), name


@pytest.mark.filterwarnings("ignore::gpuid.ConvergenceWarning")
def test_random_state_takes_the_place_of_the_seed():
    def draws(**seeding):
        return gpuid.Hidalgo(2, n_warmup=5, n_draws=5, **seeding).fit(X).result_.trace["d"].tolist()

    assert draws(random_state=3) == draws(seed=3) != draws()
    for generator in (np.random.RandomState, np.random.default_rng):
        shared = generator(1)
        assert draws(random_state=generator(1)) == draws(random_state=shared)
        assert draws(random_state=generator(1)) != draws(random_state=shared)
    with pytest.raises(TypeError, match="random_state must be an integer"):
        draws(random_state="1")


def test_rows_far_outside_the_fitted_data_get_no_region():
    model = gpuid.Hidalgo(K=2).fit(X[:400])
    assert (model.predict(X[400:] + 20) == -1).all() and not model.predict_proba(X + 20).any()
    assert (model.predict(X[400:]) == -1).mean() <= 0.02


def test_pipelines_fit_predict_and_pickle():
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abcdef"))
    scaler = StandardScaler(with_std=False).set_output(transform="pandas")
    pipeline = make_pipeline(scaler, gpuid.Hidalgo(K=2))
    assert (pipeline.fit_predict(frame[:400]) == TRUTH[:400]).mean() > 0.97
    assert (pickle.loads(pickle.dumps(pipeline)).predict(frame[400:]) == TRUTH[400:]).mean() > 0.97
    with pytest.raises(ValueError, match="feature names"):
        pipeline[-1].predict(frame[list("bacdef")])
    assert make_pipeline(scaler, gpuid.TwoNN()).fit(frame)[-1].d_ == pytest.approx(gpuid.twonn(X).d)


def test_predict_gives_fitted_rows_their_own_probabilities_despite_repeats(device):
    rows = np.r_[0:50, 0:200]
    model = gpuid.Hidalgo(K=2, n_warmup=10, n_draws=10, device=device).fit(X[rows])
    np.testing.assert_array_equal(model.predict_proba(X[:200]), model.probabilities_[50:])
    assert (model.predict(X[200:]) == TRUTH[200:]).mean() > 0.98


def test_arrays_on_a_gpu_stay_there(cupy):
    model = gpuid.Hidalgo(K=2, n_warmup=10, n_draws=10, device="cuda").fit(cupy.asarray(X[:200]))
    labels = model.predict(cupy.asarray(X[200:]))
    assert isinstance(labels, cupy.ndarray)
    assert (to_host(labels) == TRUTH[200:]).mean() > 0.98


def test_graphs_and_distances_predict_as_the_data_does():
    expected = gpuid.Hidalgo(K=2).fit(X[:400]).predict_proba(X[400:])
    from_graph = gpuid.Hidalgo(K=2).fit(gpuid.knn(X[:400], 20))
    np.testing.assert_allclose(from_graph.predict_proba(X[400:]), expected)
    distances = cdist(X, X[:400])
    given = gpuid.Hidalgo(K=2, metric="precomputed").fit(distances[:400])
    np.testing.assert_allclose(given.predict_proba(distances[400:]), expected, atol=1e-6)


def test_hidalgo_is_a_clusterer():
    assert is_clusterer(gpuid.Hidalgo())
    assert not is_clusterer(gpuid.TwoNN())
