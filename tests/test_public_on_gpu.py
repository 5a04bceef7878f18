"""Every public function, torch input and the workflows give on a GPU what they give on the CPU.

On a real GPU the data is large enough for the engines that real data takes.
"""

import inspect
from functools import cache

import numpy as np
import pytest

import gpuid
from gpuid.backend import CUDA, backend_of, driver, to_host
from gpuid.datasets import gaussians
from tests import samples

IS_REAL = driver.driver_version() is not None
N = 20_000 if IS_REAL else 160
SHORT = {} if IS_REAL else {"n_warmup": 2, "n_draws": 4}  # the host runs kernels slowly
X, TRUTH = gaussians((2, 7), (N // 2, N // 2), 45 if IS_REAL else 8, seed=0)[:2]
X = X.astype(np.float32)
NEW = X[::10] + np.float32(1e-3)

pytestmark = pytest.mark.filterwarnings("ignore::gpuid.GpuidWarning")


def segmented(X, device, **options):
    result = gpuid.hidalgo(X, device=device, **SHORT, **options)
    return result.d, result.p, result.labels, result.assigned(), result.local_d


def predicted(X, device):
    estimator = pytest.importorskip("sklearn") and gpuid.Hidalgo(2, device=device, **SHORT)
    return estimator.fit(X).predict(backend_of(X).asarray(NEW)), estimator.labels_


def labelled(X, device):
    """With weights, so that those are taken from the device too."""
    backend = backend_of(X)
    weights = backend.asarray(1.0 + 2 * TRUTH)
    analysis = gpuid.analyze(X, 2, weights=weights, device=device, **SHORT)
    found = gpuid.predict(analysis, backend.asarray(np.r_[NEW, NEW + 50]), device=device)
    assert backend_of(found.labels) is backend and to_host(found.outside)[len(NEW) :].all()
    return analysis.result.p, found.labels, found.distances


def stored(X, device, folder):
    gpuid.knn(X, 20, device=device).save(folder / f"{device}.npz")
    return [gpuid.twonn(gpuid.load(folder / f"{device}.npz"), device=device).d]


def numbers_in(result):
    values = result.values() if isinstance(result, dict) else vars(result).values()
    return [v for v in values if isinstance(v, float) or getattr(v, "dtype", None) == np.float64]


USES = {
    "hidalgo": segmented,
    "knn": lambda X, device: [gpuid.knn(X, 20, device=device).distances],
    "twonn": lambda X, device: numbers_in(gpuid.twonn(X, device=device)),
    "gride": lambda X, device: numbers_in(gpuid.gride(X, device=device)),
    "decimation": lambda X, device: numbers_in(gpuid.decimation(X, device=device)),
    "one_dimension_test": lambda X, device: numbers_in(gpuid.one_dimension_test(X, device=device)),
    "local_dimension": lambda X, device: numbers_in(gpuid.local_dimension(X, device=device)),
    "compare_dimensions": lambda X, device: numbers_in(
        gpuid.compare_dimensions(X, backend_of(X).asarray(TRUTH), device=device)
    ),
    "pca_dimension": lambda X, device: numbers_in(gpuid.pca_dimension(X, device=device)),
    "compare_regions": lambda X, device: numbers_in(
        gpuid.compare_regions(backend_of(X).asarray(TRUTH), X[:, 0])
    ),
    "rank_features": lambda X, device: numbers_in(
        gpuid.rank_features(backend_of(X).asarray(TRUTH), X)
    ),
    "region_kinetics": lambda X, device: numbers_in(
        gpuid.region_kinetics(backend_of(X).asarray(np.arange(N) // 10 % 2))
    ),
    "Hidalgo": predicted,
    "predict": labelled,
    "TwoNN": lambda X, device: [
        pytest.importorskip("sklearn") and gpuid.TwoNN(device=device).fit(X).d_
    ],
}


def assert_alike(on_gpu, on_cpu):
    """The devices round logarithms differently, so in a long run a few labels may differ."""
    assert len(on_gpu) == len(on_cpu) > 0
    for pair in zip(on_gpu, on_cpu, strict=True):
        actual, expected = map(to_host, pair)
        assert actual.shape == expected.shape
        assert np.isclose(actual, expected, 0.01, 1e-6, equal_nan=True).mean() > 0.99


def test_no_public_function_is_left_out():
    public = {name for name in gpuid.__all__ if inspect.isfunction(getattr(gpuid, name))}
    assert public - USES.keys() == {"analyze", "load"}  # which have tests of their own below


@pytest.mark.parametrize("name", USES)
def test_function(cupy, name):
    assert_alike(USES[name](cupy.asarray(X), "cuda"), USES[name](X, "cpu"))


def test_load(cupy, tmp_path):
    assert_alike(stored(cupy.asarray(X), "cuda", tmp_path), stored(X, "cpu", tmp_path))


@cache
def neighbours_on_the_cpu(dtype):
    return gpuid.knn(X.astype(dtype), 20, device="cpu").indices


@pytest.mark.parametrize("kind", ["plain", "transposed", "with gradients", "half"])
def test_torch_tensors_are_read_in_place(cupy, kind):
    torch = pytest.importorskip("torch")
    if not (IS_REAL and torch.cuda.is_available()):
        pytest.skip("needs torch on a real GPU")
    tensor = torch.asarray(X, device="cuda")
    tensor = {
        "plain": tensor,
        "transposed": tensor.T.contiguous().T,
        "with gradients": tensor.clone().requires_grad_() * 1,
        "half": tensor.half(),
    }[kind]
    graph = gpuid.knn(tensor, 20)
    assert backend_of(graph.indices) is CUDA
    expected = neighbours_on_the_cpu("f2" if kind == "half" else "f4")
    np.testing.assert_array_equal(to_host(graph.indices), expected)
    if kind == "plain":
        labels = torch.from_dlpack(gpuid.hidalgo(tensor, 2).labels)
        assert labels.is_cuda and (labels.cpu().numpy() == TRUTH).mean() > 0.99


SEARCHES = {
    "frames": {
        "metric": "periodic",
        "period": 200.0,
        "exclude_window": "auto",
        "trajectory_lengths": [N // 2] * 2,
    },
    "voxels": {
        "metric": "correlation",
        "exclude_window": 1,
        "positions": np.transpose(np.unravel_index(np.arange(N), (N // 40, 8, 5))),
    },
    "published": {"model": "published"},
}


@pytest.mark.parametrize("name", SEARCHES)
def test_analysis(cupy, name):
    """The searches of the workflows, which need none of the readers' libraries."""

    def analysed(device):
        options = {**SHORT, **SEARCHES[name]}
        result = gpuid.analyze(X, 2, compare={"truth": TRUTH}, device=device, **options).result
        assert result.settings["device"] == device
        return result.d, result.labels

    assert_alike(analysed("cuda"), analysed("cpu"))


def array_in(folder):
    np.save(folder / "data.npy", X)
    return [folder / "data.npy"]


def trajectory_in(folder):
    pytest.importorskip("mdtraj")
    frames = samples.folding(600 if IS_REAL else 200)[0]
    frames.save(folder / "traj.xtc"), frames[0].save(folder / "top.pdb")
    return [folder / "traj.xtc", "--top", folder / "top.pdb"]


def scan_in(folder):
    pytest.importorskip("nibabel")
    image = samples.scan()[0]
    (image if IS_REAL else image.slicer[:, :, :4]).to_filename(folder / "bold.nii")
    return [folder / "bold.nii"]


@pytest.mark.parametrize("written", [trajectory_in, scan_in] + [array_in] * IS_REAL)
def test_command(cupy, capfd, tmp_path, written):
    for needed in ("jinja2", "matplotlib", "pandas"):
        pytest.importorskip(needed)
    short = [f"--{name.replace('_', '-')}={value}" for name, value in SHORT.items()]
    arguments = *written(tmp_path), "-K", 2, *short, "--device", "cuda", "-o", tmp_path / "out"
    status, _, said = samples.command(capfd, "hidalgo", *arguments)
    assert status == 0, said
    assert gpuid.load(tmp_path / "out" / "result.npz").settings["device"] == "cuda"
