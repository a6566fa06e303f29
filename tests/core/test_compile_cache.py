import errno
import importlib
import os
import pathlib
import subprocess
import sys
import tempfile

import numba
import pytest

from covey.core import compile_cache
from covey.core.jit import kernel

#: A kernel whose result depends on other files in each way that numba's own cache misses.
FILES = {
    "rules.py": """
import numpy as np
import parts
from parts import BONUS, Pair, scaled
from covey.core.jit import kernel

@kernel
def total(pair):
    return scaled(pair.first) + BONUS + parts.TABLE[1] + parts.offset() + parts.SIZES.second
""",
    "parts.py": """
import collections, numpy as np
from covey.core.jit import helper, inline, kernel

BONUS, TABLE = 10, np.array([0, 100])
Pair = collections.namedtuple("Pair", "first second")
SIZES = collections.namedtuple("Sizes", "first second")(0, 10_000)

@helper
def factor():
    return 2

@inline
def scaled(number):
    return factor() * number

@kernel
def offset():
    return 1000
""",
}
EDITS = [
    ("BONUS, TABLE = 10", "BONUS, TABLE = 20", 10),
    ("[0, 100]", "[0, 300]", 200),
    ("return 2\n", "return 3\n", 1),
    ("return 1000", "return 2000", 1000),
    ("10_000", "30_000", 20_000),
    ('"Pair", "first second"', '"Pair", "second first"', 3),
]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Imports the files afresh, as a new process would. Returns the result, and the cache hits."""
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def run_(kind=int, meanwhile=lambda: None):
        rules = importlib.import_module("rules")
        try:
            meanwhile()
            result = rules.total(rules.Pair(kind(1), kind(2)))
            return result, sum(rules.total.stats.cache_hits.values())
        finally:
            del sys.modules["rules"], sys.modules["parts"]

    return run_


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_old_rules_never_run_after_an_edit_elsewhere(run, tmp_path):
    expected = 11_112
    assert [run(), run()] == [(expected, 0), (expected, 1)]
    for old, new, gain in EDITS:
        edit(tmp_path / "parts.py", old, new)
        assert run() == (expected := expected + gain, 0), new
    edit(tmp_path / "rules.py", "@kernel", "# A remark changes no rule.\n@kernel")
    assert run() == (expected, 1)
    assert (
        len([*tmp_path.glob("cache/*/rules.total*.nbc")]) == 2
    )  # one for each order of the fields


SUMS = """
from covey.core.code_digest import code_digest
from covey.core.jit import summing_helper

@summing_helper
def add(one, other):
    return one + other

print(code_digest(lambda: add(1, 2)), *{"reassoc", "contract"})
"""


def test_a_kernel_has_one_digest_however_a_process_orders_its_sets():
    digests, firsts = set(), set()
    for seed in range(20):
        env = os.environ | {"PYTHONHASHSEED": str(seed)}
        said = subprocess.check_output([sys.executable, "-c", SUMS], env=env, text=True).split()
        digests.add(said[0])
        firsts.add(said[1])
        if len(firsts) == 2:
            break
    assert len(firsts) == 2 and len(digests) == 1


def test_an_edit_while_a_process_runs_does_not_get_its_old_code(run, tmp_path):
    assert run(meanwhile=lambda: edit(tmp_path / "parts.py", "1000", "2000")) == (11_112, 0)
    assert run() == (12_112, 0)


def test_each_type_has_its_own_code_and_a_cut_off_file_is_compiled_again(run, tmp_path):
    halves = lambda number: number / 2  # noqa: E731
    assert [run(), run(halves), run(), run(halves)] == [
        (result, hits) for hits in (0, 1) for result in (11_112, 11_111.0)
    ]
    for path in tmp_path.glob("cache/*/*"):
        path.write_bytes(path.read_bytes()[:100])
    assert [run(), run()] == [(11_112, 0), (11_112, 1)]


@pytest.mark.parametrize("filled", ["cache", "__pycache__", "user"])
def test_a_read_only_cache_is_read_and_new_kernels_go_elsewhere(filled, run, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    places, can_write = ["cache", "__pycache__", "user"], compile_cache._can_write

    def freeze(*frozen):  # modes would not stop root
        def is_open(folder):
            return folder.relative_to(tmp_path).parts[0] not in frozen and can_write(folder)

        monkeypatch.setattr(compile_cache, "_can_write", is_open)

    def kernels():
        return {place: len([*(tmp_path / place).rglob("rules.*.nbc")]) for place in places}

    freeze(*(others := [place for place in places if place != filled]))
    assert run() == (11_112, 0)
    for frozen in (places, [filled]):
        freeze(*frozen)
        assert run() == (11_112, 1)
    assert [run(float), run(float)] == [(11_112, 0), (11_112, 1)]
    assert kernels() == {filled: 1, others[0]: 1, others[1]: 0}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(compile_cache, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(compile_cache.notice, "due", None)


def refuse(code):
    def write(*arguments, **options):
        raise OSError(code, os.strerror(code))

    return write


def test_with_nowhere_to_write_a_kernel_runs_and_says_so_once(impatient, monkeypatch, capsys):
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse(errno.EROFS))
    double = kernel(lambda x: 2 * x)
    assert (double(2), double(0.25)) == (4, 0.5)
    out, errors = capsys.readouterr()
    assert out == "" and errors.count("covey: compiling") == 1 and "NUMBA_CACHE_DIR" in errors


def test_a_full_disk_costs_only_the_caching(impatient, monkeypatch, capsys):
    monkeypatch.setattr(pathlib.Path, "write_bytes", refuse(errno.ENOSPC))
    assert kernel(lambda x: 3 * x)(2) == 6
    assert "covey: compiling" in capsys.readouterr().err
