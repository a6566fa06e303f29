"""The planner as a call: a level's plan before any malfunction."""

from typing import Any, NamedTuple

from covey.core.options import check_seed
from covey.envs.flatland.formats.sources import load_level
from covey.envs.flatland.game import Flatland
from covey.envs.flatland.options import FlatlandOptions
from covey.envs.flatland.planner.player import EpisodePlanner, PlannerSettings
from covey.envs.unused import validate_used


class Schedule(NamedTuple):
    #: For each train with a plan, the (step, row, column, heading) of every cell that it enters.
    routes: dict[str, list[tuple[int, ...]]]
    #: The trains for which no way to arrive in time was found. They stay off the map.
    unplanned: list[str]


def plan_level(source: Any, seed: int = 0, **settings: Any) -> Schedule:
    """The plan for `source`, which is what `load_level` takes.

    `seed` fixes the search, and `settings` are those of the `planner` player.
    """
    budget, level = validate_used(PlannerSettings, settings, "planner setting"), load_level(source)
    game = Flatland(FlatlandOptions(level=level, malfunctions="none", observation="none"))
    state, planner = game.allocate(1), EpisodePlanner(level, budget, check_seed(seed))
    game.reset(state, [0], [0])
    planner.update(level, state.trains[0], 0)
    routes = {
        agent: [(int(v["enters"]), *level.rail.coordinates(v["place"])) for v in own[:length]]
        for agent, length, own in zip(
            game.agents, planner.plan.runs["length"], planner.plan.visits, strict=True
        )
        if length
    }
    return Schedule(routes, [agent for agent in game.agents if agent not in routes])
