import gzip
import json
import os
import pickle
import shutil
import tarfile
from pathlib import Path

import pytest
from halite_games import REFERENCE, ask_kaggle
from hypothesis import given
from hypothesis import strategies as st
from submissions import SHORT, WANDERER, entrants, halite, pack, wanderers, write
from untrained import exported, policy_set

from covey.envs import make_game, parallel_env
from covey.evaluation.participants import load_players
from covey.evaluation.scoring import evaluate
from covey.evaluation.submissions import bundle
from covey.evaluation.submissions.bundle import read_bundle
from covey.evaluation.submissions.process import Limits
from covey.policies import PlayerSpec, export_policy, load_player
from covey.policies.export import read_trained
from covey.policies.shipped import shipped_export

pytestmark = pytest.mark.xdist_group("halite")
IDLE = "def agent(obs): return {}"
SAMPLES = Path(__file__).parents[1] / "formats" / "1"


def load(*players, id="Halite-v0", **options):
    return load_players(players, make_game(id, **options), Limits())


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


ACTS = {
    "decorated": "@passing\ndef act(observations): return play(observations)",
    "wrapped": "act = functools.wraps(play)(passing(play))",
    "given more by a decorator": "act = functools.wraps(play)(lambda seen, infos: play(infos))",
    "star": "def act(*args): return args[1] and play(args[0])",
    "method": "act = Player().act",
    "object": "agent = act = Player()",
    "partial": "act = functools.partial(lambda a, observations, b: play(observations), 1, b=2)",
}


def test_act_may_be_any_callable(tmp_path):
    start = """
import functools
def passing(function): return lambda *args, **more: function(*args, **more)
def play(observations): raise SystemExit(min(observations))
class Player:
    def act(self, observations): return play(observations)
    def __call__(self, observations, infos): return play(observations)
"""
    for name, act in ACTS.items():
        write(tmp_path / f"{name}.py", start + act)
    rows = evaluate("Pursuit-v0", {}, entrants(tmp_path), 1)["players"]
    assert [row["forfeits"][0]["log"] for row in rows] == ["defender_0\n"] * len(ACTS)
    write(tmp_path / "z.py", "act = {}\ndef play(obs): return act")
    assert [player.kind for player in load(tmp_path).players] == ["act"] * len(ACTS) + ["kaggle"]


def test_a_folder_stands_for_the_players_in_it_and_the_rest_are_named(tmp_path):
    players = ["a.py", "agent.py", "b/main.py", "c/agent.py", "d/d/submission.py", "e/mine.py"]
    for name in [*players, "b/util.py", "notes.txt", "_shared.py", "._a.py", ".DS_Store"]:
        write(tmp_path / name, IDLE)
    write(tmp_path / "data" / "x.py", "TABLE = []")
    pack(tmp_path / "f.tgz", {"main.py": IDLE})
    pack(tmp_path / "g.zip", {"g\\agent.py": IDLE, "__MACOSX/g/._agent.py": ""})
    pack(tmp_path / "logs.zip", {"log.txt": ""})
    found, skipped, _ = load(tmp_path)
    assert [p.name for p in found] == [p.partition("/")[0] for p in players] + ["f.tgz", "g.zip"]
    names = [Path(line.partition(": skipped")[0]).name for line in skipped]
    assert names == ["_shared.py", "data", "logs.zip", "notes.txt"]

    write(tmp_path / "c" / "util.py", "")
    (alone,) = load(tmp_path / "c").players
    assert set(alone.source.bundle.files) == {"agent.py", "util.py"}


def test_a_lone_file_gets_nothing_that_lies_beside_it(tmp_path):
    bot = write(tmp_path / "bot.py", "import rival\nopen('marks.csv'), open('data/w.npy')")
    for name in ("marks.csv", "rival.py", "data/w.npy"):
        write(tmp_path / name, "")
    assert set(read_bundle(bot).files) == {"bot.py"}
    assert "submit a folder" in halite(bot)["players"][0]["forfeits"][0]["reason"]


def test_a_list_may_be_bare_and_its_names_are_text(tmp_path):
    names = ["0123456", "1.10", "1.1", "NO"]
    write(tmp_path / "007" / "main.py", IDLE)
    text = "".join(f"- {{player: idle, name: {name}}}\n" for name in names)
    listed = write(tmp_path / "list.yaml", f"{text}- 007\n- miner")
    assert [player.name for player in load(listed).players] == [*names, "007", "miner"]
    for text, message in {
        "- player: idle\n  player: miner": "line 2 repeats the key 'player'",
        "- {player: idle, name: 'a '}\n- {player: miner, name: a}": "differ only in",
        "idle\nminer": "is not a list of players",
        "[]": "no players",
    }.items():
        with pytest.raises(ValueError, match=message):
            load(write(listed, text))


def test_no_checkpoint_in_a_folder_list_or_archive_is_unpickled(tmp_path):
    class Marks:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    def checkpoint(folder):
        (folder / "learner_group" / "learner" / "rl_module").mkdir(parents=True)
        (folder / "class_and_ctor_args.pkl").write_bytes(pickle.dumps(Marks()))

    players = tmp_path / "players"
    for folder in ("", "plain", "run/checkpoint_000000", "nested/deeper", "with code"):
        checkpoint(players / folder)
    write(players / "run" / "run.json", '{"checkpoint": "checkpoint_000000"}')
    write(players / "with code" / "agent.py", IDLE)
    shutil.make_archive(players / "packed", "zip", players / "plain")
    found, skipped, _ = load(players)
    assert [player.name for player in found] == ["with code"]
    assert sum("opening a checkpoint runs code" in line for line in skipped) == 3
    for name in ("plain", "run", "nested", "nested/deeper", "packed.zip"):
        with pytest.raises((ValueError, FileNotFoundError), match="players"):
            load(write(tmp_path / "list.yaml", f"- players/{name}"))
    assert not (tmp_path / "unpickled").exists()


def test_an_export_plays_from_a_folder_a_list_and_a_zip(tmp_path):
    shutil.copytree(SAMPLES / "ppo", tmp_path / "players" / "plain")
    shutil.make_archive(tmp_path / "players" / "packed", "zip", SAMPLES, "ppo")
    listed = write(tmp_path / "list.yaml", "- players/packed.zip\n- players/plain")
    given = SAMPLES / "ppo", tmp_path / "players", listed
    found = load(*given, id="Pursuit-v0", scenario=SAMPLES / "scenario.json").players
    assert [player.source.identity() for player in found] == [found[0].source.identity()] * 5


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
        ({"a/main.py": IDLE, "b/main.py": IDLE}, "has no single main.py"),
    ],
)
def test_a_bad_archive_is_refused_before_any_game(files, message, tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "MAX_BYTES", 2**20)
    with pytest.raises(ValueError, match=message):
        halite("idle", pack(tmp_path / "bad.tar.gz", files), out=tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["bad.tar.gz"]


NAMES = st.sampled_from(["bot.tar.gz", "bot.zip"])


@given(st.data())
def test_a_damaged_archive_is_refused_or_read_whole(tmp_path_factory, data):
    files = {"main.py": WANDERER, "util.py": IDLE}
    path = pack(tmp_path_factory.mktemp("archive") / data.draw(NAMES), files)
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
        ("no such file", "Halite-v0", "gone.py"),
        ("made for Halite-v0", "Pursuit-v0", bot),
        ("no such program", "Halite-v0", PlayerSpec(bot, {"python": "python1"})),
        ("does not run as Python", "Halite-v0", PlayerSpec(bot, {"python": "true"})),
        ("did you mean 'python'", "Halite-v0", misspelt),
        ("takes no setting 'guard'", "Halite-v0", PlayerSpec(bot, {"guard": "reserved"})),
        ("takes no setting", "Halite-v0", PlayerSpec(bot, {"temperature": 0})),
    ]:
        with pytest.raises((ValueError, FileNotFoundError), match=message):
            evaluate(id, {}, [entrant], out=tmp_path / "out")
        assert not (tmp_path / "out").exists()


def test_a_submissions_illegal_move_loses_the_game(tmp_path):
    source = "def act(_, infos): return {{a: {} for a, info in infos.items()}}"
    moves = {"stubborn.py": "0", "leftmost.py": "info['action_mask'].argmax()"}
    bots = [write(tmp_path / name, source.format(move)) for name, move in moves.items()]
    rows = evaluate("classic/connect_four_v3", {}, bots, 2)["players"]
    assert [(row["failures"], row["wins"]) for row in rows] == [(2, 0), (0, 2)]
    assert "illegal action 0" in rows[0]["forfeits"][0]["reason"]


SEEDS = SAMPLES.with_name("2") / "seeds"


def test_a_bare_name_is_the_shipped_player_whatever_the_folder_holds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    game = make_game("Pursuit-v0")
    shipped = read_trained(shipped_export(game)).identity()
    Path("trained").mkdir()
    assert load("trained", "cover", id=game.id).players[0].source.identity() == shipped
    with pytest.raises(ValueError, match=r"\./trained: holds no players"):
        load("./trained", "cover", id=game.id)

    own = exported(policy_set(game), Path("trained"))
    mine = read_trained(own).identity()
    listed = write(Path("list.yaml"), "- trained\n- ./trained")
    for players in (["trained", "./trained"], ["trained", Path("trained")], [listed]):
        found = [(p.name, p.source.identity()) for p in load(*players, id=game.id).players]
        assert found == [("trained", shipped), ("./trained", mine)]
    assert PlayerSpec("trained").loaded(game).source.identity() == shipped  # as pools read it
    with pytest.raises(ValueError, match=r"write \./trained"):
        export_policy("trained", "copy")
    assert read_trained(export_policy("./trained", "copy")).identity() == mine


def test_a_folder_or_list_with_no_player_is_refused_beside_others(tmp_path):
    write(tmp_path / "notes" / "todo.txt", "")
    with pytest.raises(ValueError, match=r"notes: holds no players .*todo\.txt: skipped"):
        load("idle", tmp_path / "notes")
    with pytest.raises(ValueError, match=r"list\.yaml: holds no players"):
        load("idle", write(tmp_path / "list.yaml", "[]"))


def seeds_in(*players, **more):
    game = read_trained(SEEDS / "seed-0").game
    found, skipped, _ = load_players(players, game, Limits(), **more)
    return {player.name: player.source.identity() for player in found}, skipped


def test_a_run_enters_each_of_its_seeds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (read_trained(SEEDS / f"seed-{seed}").identity() for seed in range(2))
    assert first != second
    shutil.copytree(SEEDS, "runs/a")
    shutil.copytree(SEEDS, "nested/b/run")
    shutil.make_archive("c", "zip", "runs")
    write(Path("list.yaml"), "- {player: runs/a, name: mine}")
    routes = {
        "runs/a/": "runs/a",
        "runs": "a",
        "nested": "b",
        "c.zip": "c.zip",
        "list.yaml": "mine",
    }
    for path, name in routes.items():
        assert seeds_in(path) == ({f"{name}/seed-0": first, f"{name}/seed-1": second}, [])
    cold = PlayerSpec("runs/a", {"temperature": 0}, "runs/a@temperature=0")
    assert [*seeds_in(cold)[0]] == [f"runs/a/seed-{seed}@temperature=0" for seed in range(2)]
    assert seeds_in("runs/a/policy", "runs/a/seed-1")[0] == {
        "runs/a/policy": first,
        "runs/a/seed-1": second,
    }

    shutil.rmtree("runs/a/policy")  # as if it was killed
    assert [*seeds_in("runs")[0]] == ["a/seed-0", "a/seed-1"]
    shutil.rmtree("runs/a/seed-0")
    unfinished = ["runs/a/seed-0: skipped, as it has no export yet"]
    assert seeds_in("runs/a") == ({"runs/a/seed-1": second}, unfinished)


def test_a_run_of_several_seeds_is_refused_where_one_player_is_wanted(tmp_path):
    for take in (
        lambda: load_player(SEEDS, parallel_env("Pursuit-v0")),
        lambda: export_policy(SEEDS, tmp_path / "out"),
        lambda: seeds_in(SEEDS, "cover", challenger=True),
    ):
        with pytest.raises(ValueError, match=r"name one of .*seeds/seed-0, .*seeds/seed-1$"):
            take()


def test_a_rivals_run_json_hides_no_player(tmp_path):
    write(tmp_path / "run.json", '{"trials": [{"name": "seed-0"}]}')
    shutil.copytree(SEEDS / "seed-0", tmp_path / "seed-0")
    shutil.copytree(SEEDS / "seed-1", tmp_path / "honest")
    assert [*seeds_in(tmp_path)[0]] == ["honest", "seed-0"]
