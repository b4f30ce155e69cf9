"""The examples in the README and the docs run as they are written, and their links lead somewhere."""

import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from isolation import RAY_DID_NOT_START, RAY_ENVIRONMENT, isolated
from run_page import BLOCK, blocks_of

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NEED_JUDGES = {"python.md": "rapidocr", "ray.md": "ray", "tensorflow.md": "tensorflow"}
QUOTES_THE_SOURCE = ROOT / "docs/adding-an-operator.md"


@pytest.fixture(scope="module")
def environment(program, tmp_path_factory):
    """That of a user who has installed the command, the library and the Python package."""
    prefix = tmp_path_factory.mktemp("prefix")
    build = os.environ.get("FERRULE_BUILD", program.parent)
    subprocess.run(["cmake", "--install", build, "--component", "library", "--prefix", prefix], check=True)
    libraries = next(prefix.rglob("libferrule.so")).parent
    return os.environ | {
        "PATH": os.pathsep.join([str(prefix / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "CMAKE_PREFIX_PATH": str(prefix),
        "PKG_CONFIG_PATH": str(libraries / "pkgconfig"),
        "LD_LIBRARY_PATH": str(libraries),
    }


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=[pytest.mark.judges] * (page.name in NEED_JUDGES))
        for page in PAGES
        if blocks_of(page) and page != QUOTES_THE_SOURCE
    ],
)
def test_examples_run(page, environment):
    if page.name in NEED_JUDGES and importlib.util.find_spec(NEED_JUDGES[page.name]) is None:
        pytest.skip(f"{NEED_JUDGES[page.name]} is not installed")
    command = [sys.executable, Path(__file__).with_name("run_page.py"), page]
    if any(re.search(r"\bserve\b", code) for _, code in blocks_of(page)):
        command = isolated(*command)
    # Not pytest's own folder, whose path is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(prefix="docs") as folder:
        variables = environment | RAY_ENVIRONMENT | {"RAY_TMPDIR": folder}
        status = subprocess.run(command, cwd=folder, env=variables, timeout=900).returncode
    if status == os.EX_TEMPFAIL:
        pytest.skip(RAY_DID_NOT_START)
    assert status == 0


def test_code_for_contributors_is_quoted_from_the_tree():
    files = [*ROOT.glob("src/formats/onnx/*.cpp"), *ROOT.glob("src/ops/*"), *ROOT.glob("tests/python/ops/*.py")]
    tree = "".join("".join(file.read_text().split()) for file in files)
    quotes = [code for language, code in blocks_of(QUOTES_THE_SOURCE) if language != "sh"]
    assert quotes
    assert [code for code in quotes if "".join(code.split()) not in tree] == []


def prose_of(page):
    return BLOCK.sub("", page.read_text())


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_and_paths_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"
    for path in re.findall(r"`((?:src|tests|scripts|examples|include)/[\w./-]+)", prose_of(page)):
        assert (ROOT / path).exists(), path


def test_the_readme_lists_every_page():
    unlisted = [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in prose_of(PAGES[0])]
    assert unlisted == ["cuda.md"]  # The README claims nothing of a back end that has not run on a GPU.
