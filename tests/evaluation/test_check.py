import json

import pytest
from submissions import SHORT, wanderers, write
from typer.testing import CliRunner

from covey.cli.main import app

pytestmark = pytest.mark.xdist_group("halite")
SMALL = [f"--set={name}={value}" for name, value in SHORT.items()]


def check(submission, *flags, env="Halite-v0"):
    arguments = ["check", env, str(submission), *(SMALL if env == "Halite-v0" else []), *flags]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_a_sound_bot_is_told_what_it_used_of_each_limit(tmp_path):
    source = """
    import time
    def agent(obs):
        if obs.step == 2:
            held = b"x" * 120 * 2**20
            time.sleep(0.2)
        return {}
    """
    bot = write(tmp_path / "bot.py", source)
    done = check(bot, "--games=2", "--json", "--turn-seconds=0.1", "--memory-mb=512")
    found = json.loads(done.stdout)
    assert done.exit_code == 0 and found["fault"] is None
    assert [game["seat"] for game in found["games"]] == ["player_0", "player_1"]
    assert found["turn_seconds"]["limit"] == 0.1 < 0.19 < found["turn_seconds"]["used"]
    assert found["overage_seconds"]["limit"] == pytest.approx(60)
    assert found["overage_seconds"]["used"] > 0.09
    assert 120 < found["memory_mb"]["used"] < found["memory_mb"]["limit"] == 512
    assert "MB of memory" in check(bot, "--games=1").stdout


def test_a_fault_in_another_seat_names_its_file_and_line(tmp_path):
    write(tmp_path / "bot" / "main.py", "import steer\ndef agent(obs):\n    return steer.go(obs)\n")
    source = (
        "import json\ndef go(obs):\n    return json.loads('\\x1b') if obs.player == 1 else {}\n"
    )
    write(tmp_path / "bot" / "steer.py", source)
    done = check(tmp_path / "bot")
    last = done.stdout.splitlines()[-1]
    assert done.exit_code == 1 and "forfeits game 2, as player_1" in last
    assert "JSONDecodeError" in last and last.endswith("at steer.py, line 3")


def test_a_bot_of_a_game_for_one_is_confined_as_in_a_tournament(tmp_path):
    secret = write(tmp_path / "secret", "answers")
    bot = write(tmp_path / "bot.py", f"def act(observations):\n    open({str(secret)!r})\n")
    done = check(bot, env="Pursuit-v0")
    assert done.exit_code == 1 and "PermissionError" in done.stdout.splitlines()[-1]


def test_only_one_submission_is_checked(tmp_path):
    wanderers(tmp_path, 2)
    with pytest.raises(ValueError, match="holds 2 players"):
        check(tmp_path)
    with pytest.raises(ValueError, match="miner is no submission"):
        check("miner")
