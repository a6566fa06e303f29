"""Live games in kaggle-environments, compared on every frame."""

import json

import pytest
from halite_games import ask_kaggle, play_here

from covey.envs import Worlds, make_game
from covey.envs.halite import kaggle, read_replay, write_replay

pytestmark = pytest.mark.xdist_group("halite")

SMALL = {"size": 7, "episode_steps": 50}
CHEAP = SMALL | {"spawn_cost": 20, "convert_cost": 50}
GAMES = {
    "standard": ("random", {"episode_steps": 60}),
    "two players": ("random", SMALL | {"players": 2, "size": 10}),
    "alone": ("random", SMALL | {"players": 1}),
    "crowded": ("crowded", CHEAP),
    "crowded and free": ("crowded", SMALL | {"size": 4, "spawn_cost": 0, "convert_cost": 0}),
    "fractional cargo": ("crowded", CHEAP | {"move_cost": 0.07, "size": 6}),
    "fractional cargo for two": ("random", CHEAP | {"move_cost": 0.3, "players": 2}),
    "dear": ("random", SMALL | {"spawn_cost": 1700, "convert_cost": 5400}),
    "rich": ("random", CHEAP | {"regen_rate": 0.315, "max_cell_halite": 10**7, "collect_rate": 1}),
    "barren": ("random", CHEAP | {"regen_rate": 0, "starting_halite": 900, "collect_rate": 0.6}),
    "all cargo burnt": ("crowded", CHEAP | {"move_cost": 1, "max_cell_halite": 0}),
    "three by three": ("crowded", CHEAP | {"size": 3}),
    "one step": ("random", SMALL | {"episode_steps": 1}),
    **{f"invalid {n}": ("invalid", CHEAP | {"players": (4, 4, 2, 1)[n % 4]}) for n in range(8)},
    **{
        f"poor {n}": (
            "random",
            {"size": 4, "spawn_cost": 1500, "starting_halite": 2000, "episode_steps": 30},
        )
        for n in range(4)
    },
}
BOARDS = [
    (size, players, seed)
    for size, players in [(3, 2), (4, 4), (5, 1), (8, 2), (15, 2), (21, 4), (22, 4), (33, 2)]
    for seed in (1, 2**32 - 1)
] + [(21, 4, 0), (2, 4, 5), (2, 2, 5)]


@pytest.fixture(scope="module")
def played():
    return {
        name: play_here(style, seed, **options)
        for seed, (name, (style, options)) in enumerate(GAMES.items())
    }


@pytest.fixture(scope="module")
def official(played, tmp_path_factory):
    """One call, as starting Kaggle's package takes longer than most of these games."""
    jobs = {
        name: ("play", configuration, len(frames[0]), script)
        for name, (configuration, script, frames) in played.items()
    }
    for size, players, seed in BOARDS:
        jobs[size, players, seed] = ("play", {"size": size, "randomSeed": seed}, players, [])
    written = tmp_path_factory.mktemp("halite") / "game.json.gz"
    write_replay(written, played["invalid 0"][0], played["invalid 0"][2], list("abcd"))
    jobs["written"] = ("load", written)
    return dict(zip(jobs, ask_kaggle(list(jobs.values())), strict=True))


@pytest.mark.parametrize("name", GAMES)
def test_every_frame_is_kaggles(name, played, official):
    configuration, _, frames = played[name]
    assert official[name]["configuration"] == configuration
    for ours, theirs in zip(frames, official[name]["steps"], strict=True):
        for key in ("observation", "status", "reward"):
            assert [seat[key] for seat in ours] == [seat[key] for seat in theirs]
        # Submissions go through their units in the order given.
        players = [frame[0]["observation"]["players"] for frame in (ours, theirs)]
        assert [[list(units) for _, *kinds in p for units in kinds] for p in players[:1]] == [
            [list(units) for _, *kinds in players[1] for units in kinds]
        ]


def test_kaggles_own_records_verify_and_cover_the_rules(official, tmp_path):
    kinds, statuses, early = set(), set(), 0
    for name in GAMES:
        (path := tmp_path / "game.json").write_text(json.dumps(official[name], sort_keys=True))
        replay = read_replay(path)
        assert replay.difference is None, name
        kinds |= {event.kind for events in replay.events() for event in events}
        statuses |= set(official[name]["statuses"])
        early += len(replay.actions) < replay.game.options.episode_steps - 1
    assert kinds == {"spawn", "conversion", "collision", "raid", "deposit", "forfeit"}
    assert statuses == {"DONE", "ERROR", "INVALID", "TIMEOUT"}
    assert early > 2


@pytest.mark.parametrize(("size", "players", "seed"), BOARDS)
def test_a_seed_gives_kaggles_board(size, players, seed, official):
    state = Worlds(make_game("Halite-v0", size=size, players=players), 1, seeds=[seed]).state
    theirs = official[size, players, seed]["steps"][0][0]["observation"]
    assert json.dumps(kaggle.observation(state)) == json.dumps(theirs)


def test_kaggle_loads_and_draws_a_replay_written_here(played, official):
    loaded = official["written"]
    assert (loaded["steps"], loaded["done"]) == (len(played["invalid 0"][2]), True)
    assert loaded["text"].count("\n") == 7 * 3 + 1 and loaded["page"] > 1000
