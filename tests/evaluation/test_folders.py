"""An evaluation's folder: held while it is written, resumed, damaged, and free of escape codes."""

import base64
import gzip
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from submissions import SHORT, write
from toy_game import Toy

from covey.evaluation import evaluate, scoring
from covey.evaluation.store import FILE

SAMPLE = Path(__file__).parents[1] / "formats" / "2" / "halite_evaluation"
LOUD = "\x1b[2J\x07\x9b\u202e"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_released_halite_evaluation_keeps_its_boards_and_its_number_of_games(tmp_path):
    out = shutil.copytree(SAMPLE, tmp_path / "out")
    stored = json.loads((out / "results.json").read_text())
    settings = {"options": stored["options"], "out": out, "resume": True}
    again = evaluate("Halite-v0", ["random", "idle"], **settings)
    assert again["head_to_head"] == stored["head_to_head"] and len(again["episode_seeds"]) == 2
    for before, now in zip(stored["players"], again["players"], strict=True):
        assert before["losses"] == now["losses"]  # which come from playing its games back
    longer = evaluate("Halite-v0", ["random", "idle"], games=12, **settings)
    assert longer["episode_seeds"][:-1] == again["episode_seeds"]


def test_the_folder_is_held_until_the_report_is_written(tmp_path, monkeypatch):
    write_report, refused = scoring.write_report, []

    def intrude(*arguments):
        for resume in (False, True):
            with pytest.raises(ValueError, match="already in use") as error:
                evaluate(Toy, ["random"], games=2, out=tmp_path, resume=resume)
            refused.append(error)
        write_report(*arguments)

    monkeypatch.setattr(scoring, "write_report", intrude)
    evaluate(Toy, ["random"], games=2, out=tmp_path)
    assert len(refused) == 2 and (tmp_path / "report.html").is_file()


def test_a_damaged_store_is_refused_and_nothing_is_changed(tmp_path):
    def resume():
        results = evaluate(Toy, ["random", "random"], games=6, out=tmp_path, resume=True)
        return [row["score"] for row in results["players"]]

    scores, file = resume(), tmp_path / FILE
    whole, rng = file.read_bytes(), np.random.default_rng(0)
    ends = [0, 1, 15, 100, 4096, 5000, 8192, len(whole) - 4096, len(whole) - 1]
    digit = re.search(rb'"scores": \[-?', whole).end()
    changed = whole[:digit] + (b"8" if whole[digit] == ord("7") else b"7") + whole[digit + 1 :]
    for damaged in (*(whole[:end] for end in ends), changed, b"not a database" * 999):
        file.write_bytes(damaged)
        before = contents(tmp_path)
        with pytest.raises(ValueError, match=r"games\.sqlite: is cut off or damaged"):
            resume()
        assert contents(tmp_path) == before
    for at in rng.choice(np.flatnonzero(np.frombuffer(whole, np.uint8)), 40):
        file.write_bytes(whole[:at] + rng.bytes(1) + whole[at + 1 :])
        try:
            assert resume() == scores
        except ValueError as error:
            assert str(error).startswith(str(tmp_path)) and "\n" not in str(error)


def texts_in(path):
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    yield path.name
    yield (text := data.decode("utf-8-sig"))
    for packed in re.findall('data-packed="(.*?)"', text):
        unpacked = json.loads(gzip.decompress(base64.b64decode(packed)))
        yield json.dumps(unpacked, ensure_ascii=False)


class Loud(Toy):
    score_name, notes = f"={LOUD}", (LOUD,)

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.teams = tuple(team + LOUD for team in self.teams)

    def metrics(self, state):
        return {f"{team}_{LOUD}": np.zeros(len(state[0])) for team in self.teams}


@pytest.mark.parametrize(("env", "options"), [(Loud, {}), ("Halite-v0", SHORT)])
def test_no_control_character_reaches_a_file(env, options, tmp_path):
    source = f"def act(seen):\n    print({LOUD!a}, flush=True)\n    raise ValueError({LOUD!a})"
    players = {f"a{LOUD}": write(tmp_path / "loud.py", source), "b\nc": "random"}
    evaluate(env, players, games=2, options=options, out=tmp_path / "out")
    files = [path for path in contents(tmp_path / "out") if path.suffix not in (".gif", ".sqlite")]
    assert {".csv", ".html", ".json", ".log"} <= {path.suffix for path in files}
    for path in files:
        assert not any(re.search("[\x1b\x07\x9b\u202e]", text) for text in texts_in(path)), path
    assert r"a\x1b[2J" in (tmp_path / "out" / "leaderboard.csv").read_text("utf-8")
