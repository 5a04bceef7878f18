"""The speed benchmarks, beside whichever peers are installed. Each section prints a table."""

from benchmarks import peak_memory, peers, sampler, search, whole_call
from benchmarks.harness import main

SECTIONS = {
    "startup": whole_call.startup,
    "sweeps": sampler.sweeps,
    "calls": whole_call.calls,
    "stages": sampler.stages,
    "peak_memory": peak_memory.peak_memory,
    **{f"search_{name}": section for name, section in search.SECTIONS.items()},
    "hidalgo_peers": peers.hidalgo_peers,
    "twonn_peers": peers.twonn_peers,
}

if __name__ == "__main__":
    main(SECTIONS, __doc__)
