"""Simulations a second: covey's search beside mctx's, and in Pursuit with the NSGZero network.

mctx comes from build/mctx, which `make bench` fills. Both sides search the same small MuZero model.
"""

from common import ROOT, Work, side_by_side, timed  # isort: skip

import cProfile
import pstats
import sys
from typing import Any

import numpy as np
import torch

from covey.envs import Worlds, make_game
from covey.policies import MCTSModule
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
        out = (torch.from_numpy(latent) @ self.out).numpy()
        logits = np.ascontiguousarray(out[:, None, 2:])
        legal, ended = np.ones(logits.shape, bool), np.zeros(len(out), bool)
        return latent, Evaluation(logits, legal, out[:, :1].copy(), out[:, 1:2].copy(), ended)

    def step(self, latent: Any, choices: Any) -> tuple[Any, Evaluation]:
        deed = self.from_action.index_select(0, torch.from_numpy(choices[:, 0]))
        hidden = torch.addmm(deed, torch.from_numpy(latent), self.from_latent).relu_()
        return self.roots((hidden @ self.to_latent).tanh_().numpy())


def with_covey(root: str) -> Work:
    model, settings = TorchModel(), SearchSettings().changed(simulations=SIMULATIONS, root=root)
    rng, slots = np.arange(BATCH, dtype=np.uint64), (np.zeros(1, np.int64), np.zeros(1, bool))

    @torch.inference_mode()
    def work() -> float:
        forest = new_forest(model, ROOTS, settings)
        return BATCH * search(model, forest, *slots, DISCOUNT, settings, rng, True, 1).simulations

    return work


def model_alone() -> Work:
    """No search with a torch model can be faster than this."""
    model, choices = TorchModel(), _rng.integers(ACTIONS, size=(BATCH, 1))
    return torch.inference_mode()(lambda: len(model.step(ROOTS, choices)[0]))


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


def in_pursuit(root: str, simulations: int) -> Work:
    """Whole episodes of grid7, with the network of the experiment `pursuit_nsgzero`."""
    game = make_game("Pursuit-v0", scenario="grid7", signals=2)
    config = {"game": (game.id, game.options.given()), "fcnet_hiddens": [96, 64]}
    config["mcts"] = {"teams": ["defenders"], "opponents": "model"}
    spaces = game.groups[0].observation_space, game.groups[0].action_space()
    module = MCTSModule(observation_space=spaces[0], action_space=spaces[1], model_config=config)
    settings = SearchSettings().changed(simulations=simulations, root=root)
    (bot,) = module.bots(game.seats.tolist(), settings, 1.0, explore=True)
    worlds, memory = Worlds(game, BATCH, seed=0), (np.arange(BATCH, dtype=np.uint64),)
    actions = np.zeros((BATCH, len(game.full.agents), 1), np.int64)

    def work() -> float:
        bot.act(memory, game.full_state(worlds.state), actions)
        worlds.reset(worlds.step(actions[:, game.seats])[1])
        return BATCH * simulations

    return work


def profile(work: Work) -> str:
    """The shares of a search's time that its largest parts take."""
    with cProfile.Profile() as profiler:
        for _ in range(100):
            work()
    parts = pstats.Stats(profiler).get_stats_profile().func_profiles
    names = ("step", "descend", "add_nodes", "back_up", "forced", "put_rows", "take_rows")
    return ", ".join(f"{name} {parts[name].cumtime / parts['work'].cumtime:.0%}" for name in names)


def main() -> None:
    for theirs, ours in (("muzero_policy", "PUCT"), ("gumbel_muzero_policy", "Gumbel")):
        pair = {
            f"mctx's {theirs}": timed(with_mctx(theirs), 2),
            ours: timed(with_covey(ours.lower()), 2),
        }
        side_by_side("Search", "simulations", pair)
        print(f"  of its time: {profile(with_covey(ours.lower()))}")
    print(f"The torch model alone: {timed(model_alone())():,.0f} evaluations/s")
    for root, count in (("gumbel", 16), ("puct", 32)):
        rate = timed(in_pursuit(root, count), 3)()
        print(f"grid7, {root}, {count} a move: {rate:,.0f} simulations/s")


if __name__ == "__main__":
    main()
