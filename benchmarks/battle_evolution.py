"""Tunes a Battle export by evolution on its team's result. It makes `trained`.

python benchmarks/battle_evolution.py START --out EXPORT [--generations N] [--rivals PLAYER...]

PPO pays each unit for its own blows, which is not what wins a battle. Here each candidate network
plays one game, and is judged by its army's kills and deaths. A generation has too few games to tune
every weight, so candidates differ only in the directions that change the policy most.
"""

import common  # noqa: F401  # isort: skip

import argparse
import copy
import dataclasses
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from covey.core.jit import Array
from covey.envs import make_game
from covey.envs.swarm.choices import ALONE
from covey.envs.swarm.sparring import Sparring
from covey.evaluation.matches import Side, play_sides
from covey.policies import PlayerSpec
from covey.policies.export import write_export
from covey.policies.network_bot import NetworkBot
from covey.policies.networks.inputs import sample_actions

PAIRS = 64  # of opposite candidates in a generation
DIRECTIONS = 64
DIVERGENCE = 0.5  # of a candidate's policy from its parent's, in nats a move
TEMPERATURE = 0.7
DEATH_COST = 0.9  # in kills. At 1, a stand-off is as good as an even fight.
CYCLES = 120
SAMPLES = 4000  # of moves, to find the directions from


def with_weights(module: Any, weights: Tensor) -> Any:
    module = copy.deepcopy(module)
    vector_to_parameters(weights.clone(), module.actor.parameters())
    module.model_config = module.model_config | {"temperature": TEMPERATURE}
    return module


class Candidates(NetworkBot):
    """Plays each world with another network, and adds a few of its observations to `seen`."""

    def __init__(self, game: Any, team: int, modules: list[Any], seen: list[Any]) -> None:
        super().__init__(game, game.groups[team].agents, modules[0], TEMPERATURE)
        self.actors, self.seen = [module.actor for module in modules], seen

    @torch.no_grad()
    def _choose(self, views: Array, legal: Array, rng: Any, worlds: Array, agents: Array) -> Array:
        rows, masks = torch.from_numpy(views), torch.from_numpy(legal[:, 0])
        logits = np.zeros(legal.shape, np.float32)
        ends = np.searchsorted(worlds, np.arange(len(self.actors) + 1))
        for actor, first, stop in zip(self.actors, ends, ends[1:], strict=False):
            if len(own := rows[first:stop]):
                logits[first:stop, 0] = actor.logits(own, actor.features(own), masks[first:stop])
        kept = torch.rand(len(rows)) < torch.where(rows[:, ALONE] == 0, 0.01, 0.002)
        self.seen.append((rows[kept], masks[kept]))
        return sample_actions(logits, legal, self.temperature, rng, worlds)


def directions(module: Any, seen: list[Any]) -> Tensor:
    """The leading eigenvectors of the policy's Fisher matrix, scaled to change it equally."""
    rows, masks = (torch.cat(part) for part in zip(*seen, strict=True))
    picked = torch.randperm(len(rows))[:SAMPLES]
    rows, masks, actor = rows[picked], masks[picked], copy.deepcopy(module.actor)
    actor.forward = lambda own: actor.logits(own, actor.features(own))

    def log_chance(weights: Any, row: Tensor, mask: Tensor, choice: Tensor) -> Tensor:
        logits = torch.func.functional_call(actor, weights, row[None])[0]
        return (logits.masked_fill(~mask, -1e9) / TEMPERATURE).log_softmax(0) @ choice

    # Drawn less surely than in play, so that a habit which is never broken can be changed too.
    chances = (actor(rows).detach().masked_fill(~masks, -1e9) / (1.5 * TEMPERATURE)).softmax(1)
    choices = torch.distributions.OneHotCategorical(chances).sample()
    weights = {name: own.detach() for name, own in actor.named_parameters()}
    slopes = torch.vmap(torch.func.grad(log_chance), (None, 0, 0, 0))(weights, rows, masks, choices)
    scores = torch.cat([own.flatten(1) for own in slopes.values()], dim=1)
    _, sizes, vectors = torch.svd_lowrank(scores / len(rows) ** 0.5, DIRECTIONS + 10)
    return (vectors / sizes).T[:DIRECTIONS] * (2 * DIVERGENCE / DIRECTIONS) ** 0.5


def play(game: Any, modules: list[Any], rivals: list[PlayerSpec]) -> tuple[Array, Array, list[Any]]:
    """Each one's fitness and rival, and what they saw. A pair shares its side, rival and seed."""
    rows, sides, seen = np.arange(len(modules)), [], list[Any]()
    teams, met = rows // 2 % 2, rows // 4 % len(rivals)
    for team in range(2):
        own = rows[teams == team]
        sides.append(Side([Candidates(game, team, [modules[row] for row in own], seen)], own))
        for number, rival in enumerate(rivals):
            sides.append(Side(rival.bots(game, 1 - team), own[met[own] == number]))
    seeds = torch.randint(2**62, (len(rows) // 2,)).numpy().astype(np.uint64).repeat(2)
    metrics = play_sides(game, [side for side in sides if len(side.rows)], seeds).metrics
    kills = np.column_stack([metrics[f"{team}_kills"] for team in game.teams])
    return kills[rows, teams] - DEATH_COST * kills[rows, 1 - teams], met, seen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", help="an export or a run of swarm_battle")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--generations", type=int, default=200)
    parser.add_argument("--rivals", nargs="*", default=[], help="more players for the league")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.out.exists():
        parser.error(f"{given.out} exists; choose another --out")
    torch.set_num_threads(1)
    torch.manual_seed(given.seed)
    game = make_game("Battle-v0", max_cycles=CYCLES, observation="team_choices")
    start = PlayerSpec(given.start).read(game).source
    ((policy, module),) = start.modules.items()

    def player(weights: Tensor) -> PlayerSpec:
        modules = {policy: with_weights(module, weights)}
        return PlayerSpec(dataclasses.replace(start, modules=modules))

    history = [parameters_to_vector(module.actor.parameters()).detach()]
    fixed = [player(history[0]), *(PlayerSpec(own).read(game) for own in [Sparring, *given.rivals])]
    *_, seen = play(game, [module] * 2 * PAIRS, fixed)
    for generation in range(given.generations):
        parent = history[-1]
        steps = torch.randn(PAIRS, DIRECTIONS) @ directions(with_weights(module, parent), seen)
        candidates = [with_weights(module, parent + s * step) for step in steps for s in (1, -1)]
        earlier = [history[number] for number in torch.randint(len(history), (4,))]
        rivals = [*fixed, *map(player, [parent, parent, *earlier])]
        fitness, met, seen = play(game, candidates, rivals)
        gains = torch.from_numpy(fitness[::2] - fitness[1::2]).float()
        rate = min(2.4 * (1 - generation / given.generations), 1.2)
        history.append(parent + rate * gains @ steps / (PAIRS * gains.std().clamp(min=1e-6)))
        print(generation, *np.round(np.bincount(met, fitness) / np.bincount(met), 1), flush=True)
    if made_by := start.made_by:
        flags = f"--generations {given.generations} --seed {given.seed}"
        flags += " --rivals ..." * bool(given.rivals)
        command = f"{made_by.command}, then benchmarks/battle_evolution.py {flags}"
        minutes = round(made_by.minutes + time.process_time() / 60, 2)
        made_by = made_by.model_copy(update={"command": command, "minutes": minutes})
    write_export(dataclasses.replace(player(history[-1]).source, made_by=made_by), given.out)


if __name__ == "__main__":
    main()
