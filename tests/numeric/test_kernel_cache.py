"""Kernels on disk are used only if they are whole and come from the present source."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.paths import ROOT

KERNEL = """from parametric.support.kernels import kernel
from regions.helper import shifted

@kernel
def twice(x):
    return 2 * shifted(x)
"""
HELPER = """from parametric.support.kernels import subroutine

@subroutine
def shifted(x):
    return x + {}
"""
CALL = "from parametric.example import twice; {}; print([twice(x) for x in {}], len(twice.stats.cache_hits))"


@pytest.fixture
def tree(tmp_path):
    for package in ("parametric", "regions"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").touch()
    shutil.copy(ROOT / "parametric" / "errors.py", tmp_path / "parametric")
    compiled = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "parametric" / "support", tmp_path / "parametric" / "support", ignore=compiled)
    (tmp_path / "parametric" / "example.py").write_text(KERNEL)
    (tmp_path / "regions" / "helper.py").write_text(HELPER.format(1))
    return tmp_path


def start(tree, arguments="[1]", first="pass"):
    environment = os.environ | {"PYTHONPATH": str(tree), "NUMBA_CACHE_DIR": str(tree / "cache")}
    command = [sys.executable, "-B", "-c", CALL.format(first, arguments)]
    return subprocess.Popen(command, cwd=tree, env=environment, stdout=subprocess.PIPE, text=True)


def run(*arguments, **options):
    return start(*arguments, **options).communicate()[0].strip()


def kept(tree):
    return [path for path in (tree / "cache").rglob("*") if path.is_file()]


def test_a_change_in_another_file_replaces_the_kernel(tree):
    assert [run(tree), run(tree)] == ["[4] 0", "[4] 1"]
    (tree / "regions" / "helper.py").write_text(HELPER.format(2))
    assert run(tree) == "[6] 0"
    assert len(kept(tree)) == 1


def test_a_damaged_or_misplaced_file_is_compiled_again(tree):
    assert run(tree, "[1, 0.25]") == "[4, 2.5] 0"
    one, other = (path.read_bytes() for path in kept(tree))
    for contents in [(other, one), (b"", other[:500]), (one[:900] + b"garbage" + one[907:], b"garbage")]:
        for path, content in zip(kept(tree), contents, strict=True):
            path.write_bytes(content)
        assert run(tree, "[1, 0.25]") == "[4, 2.5] 0"
    assert run(tree, "[1, 0.25]") == "[4, 2.5] 2"


def test_processes_fill_the_cache_together(tree):
    processes = [start(tree, arguments) for arguments in ("[1]", "[0.25]")]
    assert [process.communicate()[0].strip() for process in processes] == ["[4] 0", "[2.5] 0"]
    assert run(tree, "[0.25, 1]") == "[2.5, 4] 2"


@pytest.mark.parametrize(
    "obstacle",
    [
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))",
        "import shutil; shutil.rmtree('cache'); open('cache', 'w').close()",
    ],
)
def test_a_cache_that_cannot_be_written_is_no_error(tree, obstacle):
    assert run(tree, first=obstacle) == "[4] 0"
    assert not kept(tree)
