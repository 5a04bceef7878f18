"""Hot loops for CuPy arrays: each function launches kernels from kernels/."""
