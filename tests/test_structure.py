"""The package's imports flow one way, and its public face is typed and explicit."""

import ast
import inspect
import warnings
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import numpy as np
import pytest

import gpuid

PACKAGE = Path(gpuid.__file__).parent
# A part may import only those before it.
LAYERS = [
    *("_docstrings", "_extras", "_layout", "_messages", "backend", "_validation", "_storage"),
    *("datasets", "io", "neighbors", "dimension", "segmentation", "loading", "estimators"),
    *("explain", "plots", "workflows", "cli", "__main__"),
]


def imports():
    """What each module imports from the package, at any depth and for types too."""
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py")
    }
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                inner = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[name] |= {module if module in paths else node.module for module in inner}
    return {name: used & paths.keys() - {"gpuid"} for name, used in graph.items()}


def test_no_module_imports_itself_through_others():
    graph = imports()
    TopologicalSorter(graph).prepare()
    graph["gpuid.backend"].add("gpuid.cli")
    with pytest.raises(CycleError):
        TopologicalSorter(graph).prepare()


def test_imports_follow_the_data():
    def layer(name):
        return LAYERS.index(name.split(".")[1])

    graph = imports()
    assert [(a, b) for a in graph for b in graph[a] if layer(b) > layer(a)] == []


def test_public_functions_name_all_their_keywords():
    names = [(module, name) for module in (gpuid, gpuid.io) for name in module.__all__]
    functions = filter(inspect.isfunction, (getattr(*pair) for pair in names))
    assert [f.__name__ for f in functions if inspect.getfullargspec(inspect.unwrap(f)).varkw] == []
    for wrong in ("metrc", "min_k"):
        with pytest.raises(TypeError, match=rf"^twonn\(\) got an unexpected .* '{wrong}'"):
            gpuid.twonn(np.eye(9), **{wrong: 1})


def test_every_estimator_takes_the_keywords_of_knn():
    wanted = list(inspect.signature(gpuid.knn).parameters.values())[2:]
    for name in (
        "hidalgo",
        "twonn",
        "gride",
        "decimation",
        "one_dimension_test",
        "local_dimension",
        "compare_dimensions",
    ):
        own = inspect.signature(getattr(gpuid, name)).parameters
        assert [own[parameter.name] for parameter in wanted] == wanted, name


def test_warnings_point_at_the_callers_line():
    X = np.random.default_rng(0).normal(size=(300, 3)) * [1e5, 1, 1]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gpuid.twonn(X)
    assert [(w.category, w.filename) for w in caught] == [(gpuid.GpuidWarning, __file__)]
