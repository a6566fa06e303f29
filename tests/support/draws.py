"""A pytest plugin that gives each test the same random numbers in every run.

It covers what is given no seed: new weights, `Worlds`, `env.reset()` and `default_rng()`. Ray's
workers and other subprocesses are out of its reach, so a test of those must pass its own seed.
"""

import random
import zlib

import numpy as np
import pytest
import torch


def pytest_addoption(parser):
    parser.addoption("--draw", type=int, default=0, help="other numbers for what has no seed")


def fix_draws(name, draw):
    seed = zlib.crc32(f"{name} {draw}".encode())
    # Not `random` itself: Ray draws its ports from that, and two pytest workers would collide.
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    # Where a SeedSequence without a seed gets its entropy.
    np.random.bit_generator.randbits = random.Random(seed).getrandbits


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef, request):
    """A shared fixture must not depend on which test asks for it first."""
    fix_draws(fixturedef.argname, request.config.getoption("draw"))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    # Not the node's id, to which xdist adds the group.
    fix_draws(f"{item.path.name} {item.name}", item.config.getoption("draw"))
