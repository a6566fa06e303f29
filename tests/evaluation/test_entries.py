import gzip
import json
import sys
import tarfile

import pytest
from halite_games import REFERENCE, ask_kaggle
from hypothesis import given
from hypothesis import strategies as st
from submissions import SHORT, WANDERER, entrants, halite, pack, wanderers, write

from covey.evaluation.participants import expand
from covey.evaluation.scoring import Entrant, evaluate
from covey.evaluation.submissions import bundle
from covey.evaluation.submissions.bundle import read_bundle

pytestmark = pytest.mark.xdist_group("halite")
IDLE = "def agent(obs): return {}"


def test_a_game_of_kaggle_bots_equals_kaggles(tmp_path):
    bots = wanderers(tmp_path, 3)
    failing = "def last(obs, config): return 1 / (obs.step - 4) and agent(obs, config)"
    bots.append(write(tmp_path / "failing.py", f"TURN = 5\n{WANDERER}\n{failing}"))
    results = halite(*bots, out=tmp_path / "out", options=SHORT | {"episode_steps": 50})
    ours = json.loads(gzip.decompress((tmp_path / "out/replays/game-0.json.gz").read_bytes()))
    (theirs,) = ask_kaggle([("run", ours["configuration"], bots)])

    def course(replay):
        return [
            [frame[0]["observation"][part] for part in ("halite", "players")]
            + [(seat["reward"], seat["status"]) for seat in frame]
            for frame in replay["steps"]
        ]

    assert course(ours) == course(theirs) and len(ours["steps"]) > 21
    assert [player["score"] for player in results["players"]][:3] == theirs["rewards"][:3]
    assert theirs["statuses"][3] == "ERROR" and results["players"][3]["callable"] == "last"


def test_a_bot_can_name_its_interpreter_and_use_kaggles_helpers(tmp_path):
    source = """
    from kaggle_environments.envs.halite.helpers import ShipAction, board_agent
    @board_agent
    def agent(board):
        for ship in board.current_player.ships:
            ship.next_action = ShipAction.CONVERT
    """
    write(tmp_path / "bots" / "old.py", source)
    listed = f"players:\n- {{player: bots/old.py, name: 2020, python: '{REFERENCE}'}}\n- idle"
    players = halite(write(tmp_path / "list.YML", listed))["players"]
    assert [(p["name"], p["score"], p["forfeits"]) for p in players] == [
        ("2020", 4500, []),
        ("idle", 5000, []),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: ("# coding: latin-1\n" + text).encode("latin-1"),
    ],
)
def test_code_as_editors_save_it(saved, tmp_path):
    path = tmp_path / "my bøt.PY"
    path.write_bytes(saved("# é\nimport copy\ndef play(o):\n    copy.deepcopy(o).players\n"))
    (row,) = halite(path)["players"]
    assert (row["forfeits"], row["callable"]) == ([], "play")


@pytest.mark.parametrize(
    ("id", "options"),
    [
        ("Pursuit-v0", {}),
        ("Flatland-v0", {"n_agents": 3, "x_dim": 24, "y_dim": 24, "max_episode_steps": 30}),
        ("Halite-v0", SHORT | {"players": 2}),
    ],
)
def test_act_gets_what_pettingzoo_gives_in_every_game(id, options, tmp_path):
    source = """
    import numpy as np
    def act(observations, infos):
        actions = {}
        for agent, seen in observations.items():
            view = seen["observation"] if isinstance(seen, dict) else seen
            assert view.dtype == np.float32 and view.flags.writeable
            mask = infos[agent].get("action_mask", np.ones(5))
            actions[agent] = (np.random.random(mask.shape) + mask).argmax(axis=-1)
        return actions
    def helper(): "is not taken for the player"
    """
    bot = write(tmp_path / "bot.py", source)
    first, again = (evaluate(id, options, entrants(bot), 1)["players"][0] for _ in range(2))
    assert (first["kind"], first["forfeits"]) == ("act", []) and first["score"] == again["score"]


def test_a_folder_stands_for_the_players_in_it(tmp_path):
    for name in ("a.py", "b/main.py", "b/util.py", "notes.txt", "_shared.py", "data/x.py"):
        write(tmp_path / name, IDLE)
    pack(tmp_path / "c.tgz", {"main.py": IDLE})
    assert [e.name for e in expand(entrants(tmp_path), ())] == ["a.py", "b", "c.tgz"]


def test_a_file_brings_only_what_it_imports_or_names(tmp_path):
    write(tmp_path / "bot.py", "import os, util as u\nfrom deep.x import y\nopen('data/w.npy')")
    write(tmp_path / "util.py", "open('table.csv')\nkey = 'other'")
    for name in ("deep/x.py", "data/w.npy", "table.csv", "other/big", "rival.py"):
        write(tmp_path / name, "")
    wanted = {"bot.py", "util.py", "deep/x.py", "data/w.npy", "table.csv"}
    assert set(read_bundle(tmp_path / "bot.py").files) == wanted


def test_an_archive_of_the_folder_equals_one_of_its_contents(tmp_path):
    plain = pack(tmp_path / "a.tar.gz", {"./main.py": IDLE, "lib/main.py": ""})
    outer = {
        "src/main.py": IDLE,
        "src/lib/main.py": "",
        "src/._main.py": "",
        "__MACOSX/main.py": "",
    }
    assert read_bundle(pack(tmp_path / "b.TGZ", outer)) == read_bundle(plain)


def link(name):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = tarfile.SYMTYPE, "../outside"
    return member


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"main.py": IDLE, "../x": ""}, "escapes its folder"),
        ({"main.py": IDLE, "/x": ""}, "escapes its folder"),
        ({"main.py": IDLE, link("x"): ""}, "is a link"),
        ({"main.py": IDLE, "x": "0" * 2**21}, "unpacks past the limit"),
        ({"main.py": IDLE, "x/" * 200 + "y": ""}, "unpacks past the limit"),
        ({"main.py": IDLE, "main.py/x": ""}, "both a file and a folder"),
        ({"bot.py": IDLE}, "has no single main.py"),
    ],
)
def test_a_bad_archive_is_refused_before_any_game(files, message, tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "MAX_BYTES", 2**20)
    with pytest.raises(ValueError, match=message):
        halite("idle", pack(tmp_path / "bad.tar.gz", files), out=tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["bad.tar.gz"]


@given(st.data())
def test_a_damaged_archive_is_refused_or_read_whole(tmp_path_factory, data):
    files = {"main.py": WANDERER, "util.py": IDLE}
    path = pack(tmp_path_factory.mktemp("archive") / "bot.tar.gz", files)
    whole, packed = read_bundle(path), bytearray(path.read_bytes())
    at = data.draw(st.integers(0, len(packed) - 1))
    packed[at] ^= data.draw(st.integers(1, 255))
    path.write_bytes(packed[:at] if data.draw(st.booleans()) else packed)
    try:
        assert read_bundle(path) == whole
    except ValueError as error:
        assert str(path) in str(error)


def test_mistakes_are_refused_before_any_game(tmp_path):
    bot = write(tmp_path / "bot.py", IDLE)
    misspelt = write(tmp_path / "list.yaml", "players: [{player: idle, pyton: x}]")
    for message, id, entrant in [
        ("no such file", "Halite-v0", Entrant("", "gone.py", {})),
        ("made for Halite-v0", "Pursuit-v0", Entrant("", str(bot), {})),
        ("no such program", "Halite-v0", Entrant("", str(bot), {}, "python1")),
        ("does not run as Python", "Halite-v0", Entrant("", str(bot), {}, "true")),
        ("did you mean 'python'", "Halite-v0", Entrant("", str(misspelt), {})),
        (
            "is for Flatland",
            "Halite-v0",
            Entrant("", str(bot), {"guard": "reserved"}, sys.executable),
        ),
        ("takes no setting", "Halite-v0", Entrant("", str(bot), {"temperature": 0})),
    ]:
        with pytest.raises((ValueError, FileNotFoundError), match=message):
            evaluate(id, {}, [entrant], out=tmp_path / "out")
        assert not (tmp_path / "out").exists()
