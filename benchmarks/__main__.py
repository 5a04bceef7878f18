"""The speed benchmarks, beside whichever peers are installed. Each section prints a table."""

from benchmarks import peers, sampler, search, whole_call
from benchmarks.harness import main

SECTIONS = {
    "sweeps": sampler.sweeps,
    "calls": whole_call.calls,
    "stages": sampler.stages,
    **{f"search_{name}": section for name, section in search.SECTIONS.items()},
    "hidalgo_peers": peers.hidalgo_peers,
    "twonn_peers": peers.twonn_peers,
    "startup": whole_call.startup,
}

if __name__ == "__main__":
    main(SECTIONS, __doc__)
