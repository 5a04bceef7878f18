"""Start a group of four chains, and advance it. Ctrl-C waits until its state is whole."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gpuid.backend import Array, backend_of, to_host
from gpuid.backend import sampler_arrays as at
from gpuid.backend.sampler_arrays import LANES, Draws, Field, Group
from gpuid.backend.sampler_loops import sweep_loops
from gpuid.segmentation.problem import Problem

_WORK_PER_CALL = 2**28  # label weights: about 0.2 s on a CPU, which answers Ctrl-C between calls


def streams(seed: int, *purpose: int) -> np.ndarray:
    """Four independent random streams for each seed and purpose."""
    return np.random.SeedSequence(seed, spawn_key=purpose).generate_state(LANES, np.uint64)


def init(problem: Problem, K: int, labels: Array | int, streams: np.ndarray) -> Group:
    """Four chains with the given (n, 4) labels and (4,) uint64 random streams."""
    backend, n, model = problem.backend, problem.n, problem.model
    xp, edges = backend.xp, problem.graph.edges
    own = xp.zeros((n + at.PADDING, LANES), xp.uint8)
    own[:n] = labels

    tallies = sweep_loops(backend).tally(edges, problem.points, own, K)
    if problem.folded_tallies is not None:
        tallies += problem.folded_tallies
    tallies[..., at.AGREEMENT] //= 2

    parameters = np.zeros((K, LANES, at.N_PARAMETERS))
    parameters[..., at.DIMENSION] = min(1.0, model.d_max / 2)
    parameters[0, :, at.ZETA] = model.zeta
    return Group(
        labels=own,
        visits=xp.zeros((K, *own.shape), xp.uint8),
        tallies=tallies,
        parameters=xp.asarray(parameters),
        trace=xp.zeros((at.RING, K, LANES, at.N_TALLIES + at.N_PARAMETERS)),
        streams=xp.asarray(streams),
        clock=xp.zeros(1, xp.int64),
        settings=xp.asarray(model.settings(problem.n_points)),
    )


class Stepper:
    """Advances one group in place. On a GPU, making one costs as much as a dozen sweeps."""

    def __init__(self, problem: Problem, group: Group) -> None:
        xp, K, graph = problem.backend.xp, len(group.tallies), problem.graph
        field = Field(
            offset=xp.zeros((K, LANES), xp.float32),
            slope=xp.zeros((K, LANES), xp.float32),
            coupling=xp.zeros(LANES, xp.float32),
            keys=xp.zeros((2, LANES), xp.uint32),
        )
        sweeper = sweep_loops(problem.backend).sweeper
        colours = graph.colours if K > 1 else (0, 1)  # with one label, one point stands for all
        self._run = sweeper(graph.edges, problem.points, colours, group, field)
        self.group, self._settings = group, problem.model.settings(problem.n_points)

    def step(
        self,
        n_sweeps: int,
        counting: bool = False,
        exact: bool = True,
        inverse_temperature: float = 1.0,
    ) -> Draws:
        """`run` up to RING sweeps, and fetch their draws."""
        done = self.run(n_sweeps, counting, exact, inverse_temperature)
        rows = (int(self.group.clock[0]) - np.arange(done, 0, -1)) % at.RING
        return Draws.from_trace(to_host(self.group.trace)[rows])

    def run(
        self,
        n_sweeps: int,
        counting: bool = False,
        exact: bool = True,
        inverse_temperature: float = 1.0,
    ) -> int:
        """Run sweeps without waiting for a GPU, and say how many: fewer after a deferred Ctrl-C.

        ``counting`` adds the labels before each to the visits. Without ``exact``, the published
        model skips its Metropolis test, which would refuse every move far from equilibrium.
        """
        group, settings = self.group, self._settings.copy()
        settings[at.COUNTING], settings[at.INVERSE_TEMPERATURE] = counting, inverse_temperature
        settings[at.CORRECTED] *= exact
        group.settings[:] = backend_of(group.settings).asarray(settings)
        done, stride = 0, max(1, _WORK_PER_CALL // group.visits.size)
        while done < n_sweeps and not (done and interrupted()):
            self._run(min(stride, n_sweeps - done))
            done = min(done + stride, n_sweeps)
        if counting and len(group.visits) == 1:
            group.visits[0, 1 : -at.PADDING] = group.visits[0, 0]
        return done


def stepper_of(problem: Problem, group: Group) -> Stepper:
    """A stepper for a group: the last one again, if that was this group's."""
    last = problem.kept.get("run")
    if not isinstance(last, Stepper) or last.group is not group:
        problem.kept.clear()
        last = problem.kept["run"] = Stepper(problem, group)
    return last


def restart(problem: Problem, K: int, labels: Array | int, streams: np.ndarray) -> Stepper:
    """A stepper for a new group, as from `init`, that will count no visits.

    The problem's next restart may reuse the stepper and its arrays: copy what must outlast that.
    """
    group, last = init(problem, K, labels, streams), problem.kept.get("restart")
    if not isinstance(last, Stepper) or len(last.group.tallies) != K:
        last = problem.kept["restart"] = Stepper(problem, group)
    else:
        for name in ("labels", "tallies", "parameters", "streams", "clock"):
            getattr(last.group, name)[...] = getattr(group, name)
    return last


_state = threading.local()


def interrupted() -> bool:
    """Whether Ctrl-C was pressed inside this thread's ``deferring``."""
    return getattr(_state, "pressed", False)


@contextmanager
def deferring() -> Iterator[None]:
    """Note a first Ctrl-C for ``interrupted``. A second one raises as usual."""
    usual = signal.default_int_handler
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not usual:
        yield
        return

    def note(*signal_and_frame: object) -> None:
        _state.pressed = True
        signal.signal(signal.SIGINT, usual)

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        _state.pressed = False
