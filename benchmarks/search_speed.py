"""Simulations a second: covey's search beside mctx's, and in Pursuit on two threads.

mctx comes from build/mctx, which `make bench` fills. Both sides search the same small MuZero model.
"""

from common import ALL_CORES, ROOT, Timer, Work, side_by_side, timed  # isort: skip

import os
import sys
import time
from typing import Any

import numpy as np
import torch
from search_games import in_pursuit
from torch import nn

from covey.policies.networks.dense import dense_of
from covey.policies.search.search import new_forest, search
from covey.policies.search.settings import SearchSettings
from covey.policies.search.tree import Evaluation

BATCH, SIMULATIONS, ACTIONS, LATENT, HIDDEN, DISCOUNT = 256, 50, 5, 32, 64, 0.99

_rng = np.random.default_rng(0)
ROOTS = _rng.normal(size=(BATCH, LATENT)).astype(np.float32)
FROM_LATENT, FROM_ACTION, TO_LATENT, TO_OUTPUTS = (
    (_rng.normal(size=shape) / shape[0] ** 0.5).astype(np.float32)
    for shape in ((LATENT, HIDDEN), (ACTIONS, HIDDEN), (HIDDEN, LATENT), (LATENT, ACTIONS + 2))
)


class TorchModel:
    def __init__(self) -> None:
        arrays = FROM_LATENT, FROM_ACTION, TO_LATENT, TO_OUTPUTS
        self.from_latent, self.from_action, self.to_latent, self.out = map(torch.tensor, arrays)

    def roots(self, latent: Any) -> tuple[Any, Evaluation]:
        return latent, evaluation((torch.from_numpy(latent) @ self.out).numpy())

    def step(self, latent: Any, choices: Any) -> tuple[Any, Evaluation]:
        deed = self.from_action.index_select(0, torch.from_numpy(choices[:, 0]))
        hidden = torch.addmm(deed, torch.from_numpy(latent), self.from_latent).relu_()
        return self.roots((hidden @ self.to_latent).tanh_().numpy())


class CompiledModel:
    """The same layers, run as the search runs covey's own small networks."""

    def __init__(self) -> None:
        first = linear(np.concatenate([FROM_LATENT, FROM_ACTION]))
        self.dynamics = dense_of(first, nn.ReLU(), linear(TO_LATENT), nn.Tanh())
        self.out, self.deeds = dense_of(linear(TO_OUTPUTS)), np.eye(ACTIONS, dtype=np.float32)

    def roots(self, latent: Any) -> tuple[Any, Evaluation]:
        return latent, evaluation(self.out(latent))

    def step(self, latent: Any, choices: Any) -> tuple[Any, Evaluation]:
        return self.roots(self.dynamics(np.hstack([latent, self.deeds.take(choices[:, 0], 0)])))


def linear(matrix: Any) -> nn.Linear:
    layer = nn.Linear(*matrix.shape, bias=False)
    layer.load_state_dict({"weight": torch.tensor(matrix.T)})
    return layer


def evaluation(out: Any) -> Evaluation:
    logits = np.ascontiguousarray(out[:, None, 2:])
    legal, ended = np.ones(logits.shape, bool), np.zeros(len(out), bool)
    return Evaluation(logits, legal, out[:, :1].copy(), out[:, 1:2].copy(), ended)


def with_covey(root: str, model: Any) -> Work:
    settings = SearchSettings().changed(simulations=SIMULATIONS, root=root)
    rng, slots = np.arange(BATCH, dtype=np.uint64), (np.zeros(1, np.int64), np.zeros(1, bool))

    @torch.inference_mode()
    def work() -> float:
        forest = new_forest(model, ROOTS, settings)
        return BATCH * search(model, forest, *slots, DISCOUNT, settings, rng, True, 1).simulations

    return work


def with_mctx(name: str) -> Work:
    sys.path.append(str(ROOT / "build" / "mctx"))
    import jax
    import jax.numpy as jnp
    import mctx

    def step(params: Any, key: Any, action: Any, latent: Any) -> Any:
        hidden = jax.nn.relu(latent @ FROM_LATENT + jnp.asarray(FROM_ACTION)[action])
        latent = jnp.tanh(hidden @ TO_LATENT)
        out, discount = latent @ TO_OUTPUTS, jnp.full(BATCH, DISCOUNT)
        found = {"value": out[:, 0], "reward": out[:, 1], "prior_logits": out[:, 2:]}
        return mctx.RecurrentFnOutput(discount=discount, **found), latent

    @jax.jit
    def decide(key: Any, latent: Any) -> Any:
        out = latent @ TO_OUTPUTS
        root = mctx.RootFnOutput(prior_logits=out[:, 2:], value=out[:, 0], embedding=latent)
        return getattr(mctx, name)((), key, root, step, SIMULATIONS).action_weights

    def work() -> float:
        decide(jax.random.key(0), ROOTS).block_until_ready()
        return BATCH * SIMULATIONS

    return work


def by_the_clock(work: Work) -> Timer:
    def rate() -> float:
        began = time.perf_counter()
        return sum(work() for _ in range(10)) / (time.perf_counter() - began)

    work()
    return rate


def main() -> None:
    choices = _rng.integers(ACTIONS, size=(BATCH, 1))
    found = [model.step(ROOTS, choices)[1].logits for model in (TorchModel(), CompiledModel())]
    np.testing.assert_allclose(*found, atol=1e-5)
    for theirs, ours in (("muzero_policy", "PUCT"), ("gumbel_muzero_policy", "Gumbel")):
        contenders = {
            f"mctx's {theirs}": timed(with_mctx(theirs), 2),
            ours: timed(with_covey(ours.lower(), CompiledModel()), 2),
            f"{ours}, model in torch": timed(with_covey(ours.lower(), TorchModel()), 2),
        }
        side_by_side("Search", "simulations", contenders)
    os.sched_setaffinity(0, ALL_CORES)
    threads = {
        name: by_the_clock(in_pursuit(1024, root="gumbel", simulations=16, threads=count))
        for count, name in enumerate(("one thread", "two threads"), 1)
    }
    side_by_side("Search on Pursuit", "simulations", threads)


if __name__ == "__main__":
    main()
