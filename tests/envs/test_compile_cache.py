import errno
import os
import subprocess
import sys

import pytest
from numba.core import caching

from covey.core import compile_cache
from covey.core.jit import kernel

#: Each worker compiles the kernel for its own type, and all save it at the same moment.
WORKER = """
import pathlib, sys, time, numpy
from numba.core.caching import IndexDataCacheFile as Index
from covey.core.jit import kernel

@kernel
def total(values):
    return values.sum()

load = Index._load_index
def slowly(self):
    found = load(self)
    time.sleep(0.3)
    return found

if len(sys.argv) == 2:
    pathlib.Path(sys.argv[1]).touch()
    while len(list(pathlib.Path().glob("*32"))) < 2:
        time.sleep(0.01)
    Index._load_index = slowly
print([float(total(numpy.full(2, 1.5).astype(kind))) for kind in sys.argv[1:]])
print(sum(total.stats.cache_hits.values()))
"""


def test_workers_that_compile_together_each_leave_their_own_code(tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)

    def start(*kinds):
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "worker.py", *kinds]
        return subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True)

    for worker in [start("int32"), start("float32")]:
        worker.communicate(timeout=120)
    assert start("int32", "float32").communicate()[0] == "[2.0, 3.0]\n2\n"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(compile_cache, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(compile_cache.notice, "due", None)


def refuse(code):
    def write(*arguments):
        raise OSError(code, os.strerror(code))

    return write


def test_with_nowhere_to_write_a_kernel_runs_and_says_so_once(impatient, monkeypatch, capsys):
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse(errno.EROFS))
    double = kernel(lambda x: 2 * x)
    assert (double(2), double(0.25)) == (4, 0.5)
    out, errors = capsys.readouterr()
    assert out == "" and errors.count("covey: compiling") == 1 and "NUMBA_CACHE_DIR" in errors


def test_a_full_disk_costs_only_the_caching(impatient, monkeypatch, capsys):
    monkeypatch.setattr(caching.IndexDataCacheFile, "save", refuse(errno.ENOSPC))
    assert kernel(lambda x: 3 * x)(2) == 6
    assert "covey: compiling" in capsys.readouterr().err
