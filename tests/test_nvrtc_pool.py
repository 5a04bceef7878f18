"""Worker processes compile what CuPy itself would. This needs CuPy and NVRTC, but no GPU."""

import inspect
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gpuid.backend.cuda import nvrtc_pool
from gpuid.backend.kernel_sources import read_source

SOURCE = read_source("counts.cu", (("LANES", 4),))


@pytest.fixture
def real_cupy(nvrtc):
    return pytest.importorskip("cupy")


@pytest.fixture
def compiled_here(real_cupy, monkeypatch):
    """The sources that this process compiles itself."""
    programs, sources = real_cupy.cuda.compiler._NVRTCProgram, []
    compile = programs.compile
    monkeypatch.setattr(programs, "compile", lambda p, *a: sources.append(p.src) or compile(p, *a))
    return sources


def compiled(cupy, source):
    program = cupy.cuda.compiler._NVRTCProgram(source, "k.cu", (), (), None, "cubin")
    return program.compile(("--std=c++17", "-arch=sm_90"), None)


def apart(cupy, *sources):
    with nvrtc_pool.compiling_apart(cupy, "apart"), ThreadPoolExecutor(2, "apart") as pool:
        return list(pool.map(lambda source: compiled(cupy, source), sources))


def test_workers_give_the_same_binary(real_cupy, compiled_here):
    method = real_cupy.cuda.compiler._NVRTCProgram.compile
    binaries = apart(real_cupy, SOURCE, SOURCE, SOURCE)
    assert not compiled_here and real_cupy.cuda.compiler._NVRTCProgram.compile is method
    expected, names = compiled(real_cupy, SOURCE)
    for binary, own_names in binaries:  # CuPy strips a final zero
        assert (binary.rstrip(b"\0"), own_names) == (expected.rstrip(b"\0"), names)


def test_cupy_compiles_through_the_replaced_method(real_cupy):
    text = inspect.getsource(real_cupy.cuda.compiler._compile_using_nvrtc_no_warning)
    assert "_NVRTCProgram(" in text and "prog.compile(options, log_stream)" in text


@pytest.mark.skipif(not shutil.which("gcc"), reason="a mock driver needs gcc")
def test_workers_do_not_start_the_driver(real_cupy, compiled_here, monkeypatch, tmp_path):
    mark = tmp_path / "started"
    driver = f'#include <stdio.h>\nint cuInit(int flags) {{ fopen("{mark}", "w"); return 100; }}'
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(command, input=driver, text=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
    assert apart(real_cupy, SOURCE)[0][0] and not compiled_here and not mark.exists()


def test_workers_look_for_libraries_beside_nvrtc(real_cupy, monkeypatch, tmp_path):
    script = tmp_path / "tell.py"
    script.write_text(
        "import os, pickle, sys; pickle.load(sys.stdin.buffer)\n"
        "pickle.dump(os.environ['LD_LIBRARY_PATH'], sys.stdout.buffer)"
    )
    monkeypatch.setattr(nvrtc_pool, "_WORKER", script)
    first = apart(real_cupy, SOURCE)[0][0].split(":")[0]
    assert any(Path(first).glob("libnvrtc-builtins*"))


def test_errors_are_cupy_s_own(real_cupy):
    with pytest.raises(real_cupy.cuda.compiler.CompileException, match="undeclared"):
        apart(real_cupy, "__global__ void f() { undeclared(); }")


def test_without_a_worker_the_thread_compiles(real_cupy, compiled_here, monkeypatch, tmp_path):
    monkeypatch.setattr(nvrtc_pool, "_WORKER", tmp_path / "absent.py")
    assert apart(real_cupy, SOURCE)[0][0] and compiled_here == [SOURCE]


def test_a_frozen_python_compiles_in_turn(real_cupy, compiled_here, monkeypatch):
    monkeypatch.setattr("sys.frozen", True, raising=False)
    assert apart(real_cupy, SOURCE)[0][0] and compiled_here == [SOURCE]


def test_a_silent_worker_is_given_up(real_cupy, compiled_here, monkeypatch, tmp_path):
    script = tmp_path / "silent.py"
    script.write_text("import time; time.sleep(600)")
    monkeypatch.setattr(nvrtc_pool, "_WORKER", script)
    monkeypatch.setattr(nvrtc_pool, "_PATIENCE", 0.1)
    assert apart(real_cupy, SOURCE)[0][0] and compiled_here == [SOURCE]
