"""covey's generated levels beside flatland-rl's: `flatland_levels.py [FOLDER]`.

flatland-rl makes 40 levels for each of the first five presets. FOLDER, if given, has files such as
Test_07_Level_0.pkl for the larger ones.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from covey.core.bots import built_in_bots
from covey.core.game import Game
from covey.envs import make_game
from covey.envs.flatland.options import PRESETS
from covey.evaluation.matches import episode_seeds, play

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from flatland_parity import ask_oracle

THEIR_LEVELS, EPISODES = 40, 200
COLUMNS = ("route", "track", "switches", "steps", "idle", "shortest", "arrived")


def figures(game: Game) -> list[float]:
    seeds, state, shapes = episode_seeds(0, EPISODES), game.allocate(1), []
    for seed in seeds:
        game.reset(state, [0], [seed])
        level = state.levels[0]
        services, places = level.timetable.services, level.rail.places
        route = level.timetable.distances[services["goal"], services["start"]].mean()
        switches = len(np.unique(places["cell"][places["exits"] > 1]))
        shapes.append([route, level.rail.cells, switches / level.rail.cells, level.horizon])
    idle, shortest = (play(game, built_in_bots(game, n), seeds) for n in ("idle", "shortest_path"))
    scores = idle.scores, shortest.scores, shortest.metrics["arrived"]
    return [*np.mean(shapes, axis=0), *np.mean(scores, axis=1)]


def main(scratch: Path) -> None:
    print(f"{'':<22}" + "".join(f"{name:>10}" for name in COLUMNS))
    for name, settings in PRESETS.items():
        if name < "Test_05":
            files = [scratch / f"{name}_{seed}.pkl" for seed in range(THEIR_LEVELS)]
            fixed = settings | {"max_rail_pairs_in_city": 2}
            ask_oracle([("generate", {"path": f, "seed": n, **fixed}) for n, f in enumerate(files)])
        else:
            files = [file for folder in sys.argv[1:] for file in Path(folder).glob(f"{name}_*.pkl")]
        if len(files) > 1:
            for maker, options in (("flatland-rl", {"level": files}), ("covey", {"preset": name})):
                row = figures(make_game("Flatland-v0", **options))
                print(f"{name} {maker:<14}" + "".join(f"{x:>10.3f}" for x in row), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
