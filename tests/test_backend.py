"""Choosing a device, and knowing its free memory."""

import json
import os
import pickle
import subprocess
import sys
from types import SimpleNamespace

import pytest

import gpuid.backend
from gpuid._messages import progress_bar
from gpuid.backend import (
    CPU,
    CUDA,
    backend_of,
    devices,
    driver,
    memory,
    nvml,
    select_backend,
    threads,
)

GB = 10**9
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Writes a made-up /proc and /sys/fs/cgroup, on a host with 64 GB available."""
    monkeypatch.setattr(memory, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path / "cgroup")

    def write(contents):
        for name, text in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    write({"proc/meminfo": "MemFree: 1 kB\nMemAvailable:   62500000 kB"})
    return write


@linux_only
def test_the_tightest_limit_of_a_job_and_its_parents_counts(files):
    assert memory.free_bytes(CPU) == 64 * GB
    files({"proc/self/cgroup": "0::/job/step"})
    for group, limit in (("job/step", "max"), ("job", 8 * GB), (".", 20 * GB)):
        files(
            {
                f"cgroup/{group}/memory.max": limit,
                f"cgroup/{group}/memory.current": 5 * GB,
                f"cgroup/{group}/memory.stat": f"anon {2 * GB}\ninactive_file {3 * GB}",
            }
        )
    assert memory.free_bytes(CPU) == 6 * GB


@linux_only
def test_a_version_1_container_that_sees_only_its_own_group(files):
    files(
        {
            "proc/self/cgroup": "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc",
            "cgroup/memory/memory.limit_in_bytes": 4 * GB,
            "cgroup/memory/memory.usage_in_bytes": 3 * GB,
            "cgroup/memory/memory.stat": f"active_file 0\ntotal_active_file {GB}",
        }
    )
    memory.require(CPU, 2 * GB, "The search", "use fewer rows")
    with pytest.raises(MemoryError, match=r"search needs 2\.5 GB of host.* 2\.0 GB is free\. Use"):
        memory.require(CPU, 25 * GB // 10, "The search", "use fewer rows")


@linux_only
def test_a_limit_on_address_space_counts(files, monkeypatch):
    files({"proc/self/status": "Name:\tpython\nVmSize:\t 1000000 kB"})
    monkeypatch.setattr("resource.getrlimit", lambda kind: (3 * GB, -1))
    assert memory.free_bytes(CPU) == 3 * GB - 1_024_000_000


@pytest.fixture
def two_gpus(monkeypatch):
    """An NVML that numbers the stand-in's GPUs in reverse, as CUDA_VISIBLE_DEVICES=1,0 would."""
    free = {"0000:02:00.0": 2 * GB, "0000:01:00.0": 1 * GB}
    library = SimpleNamespace(
        NVMLError=LookupError,
        nvmlDeviceGetCount=lambda: 3,  # one of them is out of bounds for this user
        nvmlDeviceGetHandleByIndex=list(free).__getitem__,
        nvmlDeviceGetHandleByPciBusId=str,
        nvmlDeviceGetName=lambda handle: f"GPU at {handle}",
        nvmlDeviceGetMemoryInfo=lambda handle: SimpleNamespace(free=free[handle], total=8 * GB),
    )
    monkeypatch.setattr(nvml, "_library", lambda: library)


def test_free_memory_is_that_of_the_gpu_in_use(cupy, host_gpu, two_gpus):
    assert memory.free_bytes(CUDA) == 1 * GB
    with cupy.cuda.Device(1):
        assert memory.free_bytes(CUDA) == 2 * GB
    assert "Runs on: GPU 0, CUDA on the host, 1.0 GB free" in devices.summary(devices.describe())


def test_cupy_s_pool_adds_what_it_holds_up_to_its_limit(cupy, host_gpu, two_gpus, monkeypatch):
    pool = SimpleNamespace(free_bytes=lambda: 2 * GB, used_bytes=lambda: GB, get_limit=lambda: 0)
    monkeypatch.setattr(cupy, "get_default_memory_pool", lambda: pool)
    assert memory.free_bytes(CUDA) == 3 * GB
    pool.get_limit = lambda: 3 * GB
    assert memory.free_bytes(CUDA) == 2 * GB


def test_what_no_device_can_hold_is_refused(device):
    backend = select_backend(device)
    assert memory.free_bytes(backend) > 0
    with pytest.raises(MemoryError, match=r"needs 1,000\.0 TB"):
        memory.require(backend, 10**15, "This", "ask for less")


@pytest.mark.parametrize(
    ("version", "card", "extra"),
    [((12, 4), (9, 0), "cuda12"), ((13, 0), (7, 5), "cuda13"), ((13, 0), (7, 0), "cuda12")],
)
def test_a_gpu_without_cupy_gets_the_install_command(monkeypatch, two_gpus, version, card, extra):
    monkeypatch.setattr(gpuid.backend, "driver_version", lambda: version)
    monkeypatch.setattr(driver, "capabilities", lambda: [(9, 0), card])
    monkeypatch.setitem(sys.modules, "gpuid.backend.cuda", None)
    facts = json.loads(json.dumps(devices.describe()))
    assert facts["device"] == "cpu" and len(facts["gpus"]) == 2
    assert f'pip install ".[{extra}]"' in devices.summary(facts)
    assert select_backend("auto") is CPU
    with pytest.raises(RuntimeError, match="pip install"):
        select_backend("cuda")


def test_cupy_for_cuda_13_on_an_old_card_gets_the_way_out(monkeypatch):
    monkeypatch.setattr(driver, "capabilities", lambda: [(7, 0)])
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: [])
    assert driver.install_advice((13, 0), has_cupy=True) == ""
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: [name])
    assert "uninstall cupy-cuda13x" in driver.install_advice((13, 0), has_cupy=True)


def test_the_driver_s_capabilities_are_read(cupy, monkeypatch):
    def answering(value):
        return lambda target, *asked: setattr(target._obj, "value", value(*asked))

    if driver.driver_version() is None:
        library = SimpleNamespace(
            cuInit=lambda flags: 0,
            cuDeviceGetCount=answering(lambda: 2),
            cuDeviceGet=answering(lambda number: number),
            cuDeviceGetAttribute=answering(lambda attribute, device: {75: 9, 76: 0}[attribute]),
        )
        monkeypatch.setattr(driver, "_library", lambda: library)
    assert "{}{}".format(*driver.capabilities()[0]) == cupy.cuda.Device(0).compute_capability


_WITHOUT_CACHES = """
import importlib.util, numpy
from gpuid.backend import CPU, driver, sampler_loops
print(sampler_loops.graph_loops(CPU).neighbor_mean(numpy.array([[1], [0]]), numpy.array([1.0, 2])))
driver.allow_read_only_home()
if importlib.util.find_spec("cupy"):
    import cupy
"""


def test_a_read_only_install_and_home_run_without_caches(tmp_path):
    pytest.importorskip("numba", "0.62", reason="older Numba cannot be kept from its caches")
    (tmp_path / "file").touch()
    nowhere = str(tmp_path / "file" / "folder")  # which not even root can make
    environment = {
        **os.environ,
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        **dict.fromkeys(("NUMBA_CACHE_DIR", "CUPY_CACHE_DIR"), nowhere),
    }
    command = [sys.executable, "-c", _WITHOUT_CACHES]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "[2. 1.]\n"), run.stderr
    assert "set NUMBA_CACHE_DIR" in run.stderr


class Tensor:
    """What a torch tensor on a GPU shows of itself."""

    def __init__(self, array):
        self.__dlpack_device__ = array.__dlpack_device__

    def indices(self):
        raise RuntimeError("only for sparse tensors")


def test_tensors_and_lists_lead_to_their_gpu(cupy, host_gpu):
    with cupy.cuda.Device(1):
        tensor = Tensor(cupy.zeros(3))
    where = gpuid.backend.on_gpu_of_input(lambda X: cupy.cuda.Device().id)
    assert [where(X) for X in (tensor, [tensor, tensor], [[1.0]], [])] == [1, 1, 0, 0]
    assert (backend_of([tensor]), backend_of([[1.0]])) == (CUDA, CPU)


def test_asking_for_a_gpu_without_a_driver_is_an_error(monkeypatch):
    monkeypatch.setattr(gpuid.backend, "driver_version", lambda: None)
    with pytest.raises(RuntimeError, match="no NVIDIA driver"):
        select_backend("cuda")
    with pytest.raises(ValueError, match="'gpu'"):
        select_backend("gpu")


def test_a_backend_stays_itself_in_another_process():
    assert pickle.loads(pickle.dumps(CUDA)) is CUDA


@pytest.mark.parametrize("progress", [True, False, None])
def test_progress_shows_outside_a_terminal_only_on_request(capsys, progress):
    with progress_bar("Counting", 3, "step", progress) as count:
        count(3)
    assert ("Counting" in capsys.readouterr().err) == bool(progress)


def test_tasks_keep_their_order_and_an_error_stops_them(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    assert threads.run_ranges(lambda a, b: (a, b), 7, 3) == [(0, 3), (3, 6), (6, 7)]
    started = []
    with pytest.raises(ZeroDivisionError):
        threads.run_tasks(lambda task: started.append(task) or 1 / 0, range(100))
    assert len(started) <= 3


def test_whole_calls_stay_on_a_second_gpu(cupy, host_gpu):
    with cupy.cuda.Device(1):
        X = cupy.asarray(gpuid.datasets.manifold("gaussian", 80, d=3))
    graph = gpuid.knn(X, 20, device="cuda")
    result = gpuid.hidalgo(graph, 2, n_warmup=2, n_draws=8, device="cuda")
    outputs = (
        graph.indices,
        result.labels,
        result.assigned(),
        result.predict_proba(graph.indices, graph.distances),
    )
    assert [output.device.id for output in outputs] == [1] * 4
    assert 2 < gpuid.twonn(X, device="cuda").d < 4 and "80 points" in result.summary()
