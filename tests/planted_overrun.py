"""Write one float past the end of an array: the control that a memory checker must catch."""

from pathlib import Path

from tests.conftest import REAL_GPU

if __name__ == "__main__":
    from gpuid.backend.cuda import cupy, launch

    if REAL_GPU:
        cupy.cuda.set_allocator(None)
    array = cupy.zeros(100, "f4")
    launch(str(Path(__file__).parent / "cuda_on_host" / "examples.cu"), "fill", 1, array, 101)
    array.get()
