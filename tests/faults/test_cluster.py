import json

import pytest
from playing import covey
from submissions import write
from trials import experiment, results, untimed

from covey.envs import make_game
from covey.envs.flatland import save_level

pytestmark = pytest.mark.faults

#: Puts into the results the share of samples that were taken on the second node.
WHERE = (
    "config.env_runners(num_env_runners=1).callbacks(on_sample_end=lambda metrics_logger, **_: "
    "metrics_logger.log_value('away', float(not __import__('os').path.exists({!r})), window=1))"
)


def levels(folder, count):
    game = make_game("Flatland-v0", n_agents=5, x_dim=24, y_dim=24, max_episode_steps=60)
    game.reset(state := game.allocate(count), range(count), range(count))
    for number, level in enumerate(state.levels):
        save_level(level, folder / f"{number}.json")


@pytest.mark.parametrize("name", ["flatland_robust", "pursuit_nsgzero"])
def test_training_and_resuming_with_files_that_a_node_cannot_see(cluster, tmp_path, name):
    levels(tmp_path / "levels", 2)
    line = {"edges": [[1, 2], [2, 3], [3, 4]], "attacker_start": 2, "defender_starts": [4]}
    write(tmp_path / "line.json", json.dumps(line | {"exits": [4], "horizon": 3}))
    file = "level=levels" if name == "flatland_robust" else "scenario=line.json"
    experiment(tmp_path / "mine.py", WHERE.format(str(tmp_path / "mine.py")), name)
    command = ["train", "mine.py", "--minutes=0.01", "--out=run", "--address", cluster[0]]
    for more in (["--set", file], ["--resume"]):
        run = covey(*command, *more, cwd=tmp_path)
        assert run.returncode == 0, run.stderr
    found = results(tmp_path / "run")
    assert [(r["training_iteration"], r["env_runners"]["away"]) for r in found] == [(1, 1), (2, 1)]
    assert (tmp_path / "run" / "policy" / "manifest.json").is_file()


def test_levels_and_a_submission_reach_both_nodes(cluster, tmp_path):
    levels(tmp_path / "levels", 8)
    seen = f"import os; print('home' if os.path.exists({str(tmp_path / 'bot.py')!r}) else 'away')"
    write(tmp_path / "bot.py", f"{seen}\ndef act(seen): return dict.fromkeys(seen, 2)")
    command = ["evaluate", "Flatland-v0", "bot.py", "planner", "--levels=levels", "--json"]
    command.append("--no-sandbox")  # the bot looks for a file, to tell where it runs
    there = covey(*command, "--out=a", "--address", cluster[0], cwd=tmp_path)
    here = covey(*command, "--out=b", "--workers=1", cwd=tmp_path)
    assert there.returncode == 0, there.stderr
    assert untimed(json.loads(there.stdout)) == untimed(json.loads(here.stdout))
    assert "away" in {log.read_text().strip() for log in tmp_path.glob("a/logs/*")}
