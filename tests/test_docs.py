"""Run the code in the README, the docs and the docstrings.

Every example and Python block runs, and every ``gpuid`` line of a shell block, among the files
of `samples.write_all`. A block after the line ``<!-- not run -->`` is skipped.
"""

import doctest
import inspect
import re
import shlex
import shutil
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest

import gpuid
from gpuid._docstrings import shared_parameters
from gpuid.workflows import report
from tests import samples

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("gpuid/**/*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]
BLOCK = re.compile(r"(<!-- not run -->\s*)?^```(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def steps(page):
    for skipped, language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python" and not skipped:
            yield compile(code, str(page), "exec")
        elif language in ("sh", "bash", "shell") and not skipped:
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("gpuid "):
                    yield shlex.split(line, comments=True)[1:]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    samples.write_all(folder)
    return folder


@pytest.fixture
def among_files(files, tmp_path, monkeypatch):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    monkeypatch.setattr(report, "_png", lambda picture: b"")  # other tests draw these
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=lambda p: p.name)
def test_the_code_of_a_page_runs(page, among_files, capfd):
    namespace = {"__name__": "page"}
    for step in steps(page):
        if isinstance(step, list):
            status, _, err = samples.command(capfd, *step)
            assert status == 0, err
        else:
            exec(step, namespace)
        shutil.rmtree("out", ignore_errors=True)  # examples are alternatives, with one folder name


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"`.*?`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples_run(module, among_files):
    outcome = doctest.testmod(import_module(module), extraglobs={"gpuid": gpuid})
    assert outcome.attempted and not outcome.failed


def public_objects():
    modules = (gpuid, gpuid.io, gpuid.plots, gpuid.workflows, gpuid.datasets)
    return set(filter(callable, (getattr(m, name) for m in modules for name in m.__all__)))


def api_objects():
    pages = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/api/*.md"))
    return {resolve_name(name) for name in re.findall(r"^\.\. auto\w+:: (\S+)", pages, re.M)}


def missing_from_docstring(thing):
    """The sections, parameters and fields that a docstring should have, and lacks."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}$", inspect.getdoc(thing), flags=re.M)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    if is_dataclass(thing):
        wanted, section = set(inspect.get_annotations(thing)), "Attributes"
        wanted &= {field.name for field in fields(thing) if field.compare and field.name[0] != "_"}
    else:
        wanted, section = set(inspect.signature(thing).parameters), "Parameters"
    heads = re.findall(r"^\S[^:\n]*", sections.get(section, ""), re.M)
    needed = {"Returns", "Examples"} if inspect.isfunction(thing) else set()
    return (wanted - set(re.findall(r"\w+", " ".join(heads)))) | (needed - sections.keys())


def test_every_public_name_is_on_an_api_page_with_a_whole_docstring():
    assert public_objects() - api_objects() == set()
    things = [t for t in api_objects() if not (inspect.isclass(t) and issubclass(t, Warning))]
    assert {t.__name__: gaps for t in things if (gaps := missing_from_docstring(t))} == {}

    def bare(X, size):
        """Nothing is described."""

    assert missing_from_docstring(shared_parameters(bare)) == {"size", "Returns", "Examples"}


def test_every_option_of_the_command_is_documented():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("gpuid/cli/*.py"))
    flags = re.findall(r'"(--[a-z-]+)"', source)
    assert [flag for flag in flags if not re.search(rf"{flag}\b", manual)] == []


def test_the_citation_names_this_version():
    assert f"\nversion: {gpuid.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
