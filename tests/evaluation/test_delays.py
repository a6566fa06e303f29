import contextlib
import csv
import json
import sqlite3

import numpy as np
import pytest
from flatland_levels import E, S, W, level, line, oddities, train
from PIL import Image

from covey.core.bots import Bot
from covey.core.wrapper import GameWrapper
from covey.envs import make_game
from covey.envs.flatland.rail import DO_NOTHING, FORWARD, RIGHT, STOP
from covey.evaluation import evaluate, leaderboard
from covey.evaluation.accounts import AccountedMatch
from covey.evaluation.flatland.causes import CAUSES
from covey.evaluation.matches import Side
from covey.policies import PlayerSpec

SPEEDS = {"9/10": 0.25, "0.8": 0.25, "0.6": 0.25, "1/3": 0.25}
BUSY = {"n_agents": 10, "n_cities": 3, "line_length": 3, "speed_ratios": SPEEDS}
BUSY |= {"malfunction_interval": 80, "malfunction_duration_min": 1, "malfunction_duration_max": 9}
LOOP = ["╶─┬──╥──╴", "  └──┘   "]


def scripted(*orders):
    """For each train, its action in some steps. Otherwise it goes forward."""

    class Script(Bot):
        def act(self, memory, state, actions):
            actions[0, :, 0] = [own.get(int(state.time[0]) + 1, FORWARD) for own in orders]

    return Script


def played(player, id="Flatland-v0", games=1, **options):
    game = make_game(id, **options).for_evaluation()
    sides = [Side(PlayerSpec.of(player).bots(game), np.arange(games))]
    match = AccountedMatch(game, sides, np.arange(games, dtype=np.uint64))
    return match, match.play(), [rows for _, rows in match.accounts()]


def trains_of(data, *orders, **options):
    return played(scripted(*orders), level=data, **options)[2][0]


def causes(row):
    return {name: row[name] for name in CAUSES if row[name]}


def during(first, last, action=STOP):
    return dict.fromkeys(range(first, last + 1), action)


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


class TwoSteps(GameWrapper):
    def _step(self, state, actions, rewards):
        rewards[...] = self.game.step(state, actions) + self.game.step(state, actions)


@pytest.mark.parametrize(
    ("player", "id", "options", "seen"),
    [
        ("random", "Flatland-v0", {"level": oddities()}, "held standing broken stops detour"),
        (
            "random",
            "Flatland-v0",
            BUSY | {"acceleration_delta": "1/5", "braking_delta": "-1/3"},
            "slow",
        ),
        ("random", "Flatland-v0", BUSY | {"actions": "routes", "ask": "choices"}, "waiting"),
        ("shortest_path", "Flatland-v0", BUSY | {"wrappers": [TwoSteps]}, "waiting broken"),
        ("shortest_path", "FlatlandRobust-v1", BUSY, "held waiting stops"),
        ("first_come", "FlatlandDispatch-v0", BUSY, "held waiting stops"),
        ("distance", "FlatlandMeta-v0", BUSY, "held waiting"),
    ],
)
def test_the_causes_of_each_delay_add_up_to_it(player, id, options, seen):
    match, outcomes, games = played(player, id, 12, **options)
    state = match.game.unwrapped_state(match.worlds.state)
    for world, rows in enumerate(games):
        timetable, records = state.levels[world].timetable, state.trains[world]
        for row, service, record in zip(rows, timetable.services, records, strict=True):
            assert min(row[name] for name in CAUSES) >= 0
            assert sum(row[name] for name in CAUSES) == row["delay"]
            waits = [own.split(": ") for own in row["waited for"].split("; ") if own]
            assert sum(int(steps) for _, steps in waits) == row["waiting"]
            assert f"train {row['train']}" not in dict(waits)
            cells = int(timetable.distances[service["goal"], record["place"]])
            if row["arrived"]:
                assert row["delay"] == row["arrived"] - row["soonest"]
            elif row["departed"] and cells < 2**30:
                way = max(cells * timetable.unit - record["progress"], 0)
                end = state.time[world] + -(-way // service["max_speed"])
                assert row["delay"] == end - row["soonest"]
        kinds = [row["outcome"] for row in rows]
        assert kinds.count("cancelled") == outcomes.metrics["cancelled"][world]
        assert kinds.count("deadlocked") == outcomes.metrics["deadlocks"][world]
        arrived = kinds.count("late") + kinds.count("on time")
        assert arrived / len(rows) == outcomes.metrics["arrived"][world]
        assert "jammed" not in kinds or id == "Flatland-v0"
    assert set(seen.split()) <= {name for rows in games for row in rows for name in causes(row)}


def test_lateness_and_missed_stops_are_what_the_rules_charge():
    free = dict.fromkeys(["intermediate_late_arrival", "intermediate_early_departure"], 0)
    penalties = {f"{name}_penalty_factor": 0 for name in free}
    games = played("random", games=20, actions="routes", penalties=penalties, **BUSY)[2]
    arrived = [row for rows in games for row in rows if row["arrived"]]
    assert [-row["reward"] for row in arrived] == [r["late"] + r["stops missed"] for r in arrived]
    assert any(row["late"] for row in arrived) and {r["stops missed"] for r in arrived} == {0, 1}


@pytest.mark.parametrize(("speed", "steps"), [("1", 9), ("9/10", 10), ("4/5", 12), ("3/5", 15)])
def test_a_lone_train_has_no_delay_until_it_is_held_or_halted(speed, steps):
    data = line(train([0, 1, E], (0, 10), max_speed=speed, earliest_departure=3, latest_arrival=20))
    (row,) = trains_of(data, {})
    assert (row["departed"], row["arrived"], row["delay"]) == (4, 4 + steps, 0)
    (row,) = trains_of(data, during(1, 8, DO_NOTHING) | during(12, 18))
    assert causes(row) == {"held": 5, "standing": 7}
    assert (row["outcome"], row["late"]) == ("late", steps - 4)


def test_a_queue_waits_for_the_train_in_front():
    data = line(*(train([0, column, E], (0, 10)) for column in (3, 2, 1)))
    first, second, third = trains_of(data, during(4, 9), {}, {})
    assert causes(first) == {"standing": 6}
    assert (second["waited for"], third["waited for"]) == ("train 0: 6", "train 1: 6")


def test_a_train_that_gives_way_waits_only_until_the_other_has_cleared():
    data = level(LOOP, train([0, 4, E], (0, 7)), train([1, 4, E], (0, 7)))
    first, second = trains_of(data, during(3, 9), {})
    assert (causes(first), first["waited for"]) == ({"waiting": 3, "standing": 4}, "train 1: 3")
    assert causes(second) == {}


def test_a_stop_takes_its_wait_and_the_way_to_it():
    stop = {"places": [[1, 3, E]], "earliest_departure": 10}
    data = level(LOOP, train([0, 1, E], (0, 7), stops=[stop]))
    (served,) = trains_of(data, {4: RIGHT} | during(6, 11))
    assert (causes(served), served["stops missed"]) == ({"stops": 2 + 4, "standing": 2}, 0)
    (passed,) = trains_of(data, {4: RIGHT})
    assert (causes(passed), passed["stops missed"]) == ({"detour": 2}, 1)


def test_trains_nose_to_nose_are_jammed_though_one_could_turn_off():
    rows = ["╶──┬────╴", "   ╵"]
    trains = [train([0, 2, E], (0, 7)), train([0, 5, W], (0, 1)), train([0, 1, E], (0, 7))]
    data = level(rows, *trains, train([0, 7, E], (0, 8)), steps=20)
    results = evaluate("Flatland-v0", ["shortest_path"], options={"level": data})
    assert [results["players"][0][name] for name in ("deadlocks", "jammed")] == [0, 3]
    found = trains_of(data, {}, {}, {}, during(3, 20))
    assert [row["outcome"] for row in found] == ["jammed"] * 3 + ["under way"]
    assert [row["waited for"] for row in found] == ["train 1: 17", "train 0: 17", "train 0: 17", ""]
    # WrapperStates apart, as a guard might.
    apart = trains_of(data, *[during(3, 20)] * 4)
    assert [row["outcome"] for row in apart] == ["jammed"] * 3 + ["under way"]


def test_a_train_that_waits_to_turn_off_behind_another_is_not_jammed():
    trains = train([0, 1, E], (1, 5)), train([0, 4, W], (0, 1)), train([1, 2, S], (1, 5))
    rows = trains_of(level(LOOP, *trains), during(4, 50, RIGHT), {}, during(3, 50))
    assert [row["outcome"] for row in rows] == ["under way"] * 3
    assert [row["waited for"] for row in rows] == ["train 2: 47", "train 0: 47", ""]


def test_trains_that_have_only_just_halted_far_apart_are_not_jammed():
    data = level(
        ["╷", *"│" * 14, "╵"], train([1, 0, S], (14, 0)), train([14, 0, 0], (1, 0)), steps=4
    )
    assert {row["outcome"] for row in trains_of(data, *[during(3, 4)] * 2)} == {"under way"}


@pytest.fixture
def levels(tmp_path):
    (folder := tmp_path / "levels").mkdir()
    for due in (5, 30):
        data = line(train([0, 1, E], (0, 10), latest_arrival=due), steps=15)
        (folder / f"{due}.json").write_text(json.dumps(data))
    return folder


def test_trains_csv_has_every_train_of_every_game(levels, tmp_path):
    results = evaluate(
        "Flatland-v0", ["shortest_path"], games=12, levels=levels, out=tmp_path / "a"
    )
    rows = read(tmp_path / "a" / "trains.csv")
    names = "level", "player", "train", "outcome", "departed", "arrived", "late"
    assert len(rows) == 48 and {tuple(row[name] for name in names) for row in rows} == {
        ("5.json", "shortest_path", "0", "late", "2", "11", "6"),
        ("30.json", "shortest_path", "0", "on time", "2", "11", "0"),
        ("5.json", "idle", "0", "cancelled", "", "", ""),
        ("30.json", "idle", "0", "cancelled", "", "", ""),
    }
    assert results["players"][0]["late"] == 0.5
    assert [row["held"] for row in read(tmp_path / "a" / "delays.csv")] == ["0.0", "14.0"]


def test_a_store_without_accounts_resumes_and_its_recorded_games_get_them(levels, tmp_path):
    def run(games, name):
        more = {"levels": levels, "out": tmp_path / name, "resume": True}
        results = evaluate("Flatland-v0", ["idle"], games=games, **more)
        return results, read(tmp_path / name / "trains.csv")

    whole = run(12, "whole")[1]
    run(11, "old")
    assert run(12, "old")[1] == whole
    with contextlib.closing(sqlite3.connect(tmp_path / "old" / "games.sqlite")) as old, old:
        old.execute("DROP TABLE accounts")
        gone = "'$.checksum', '$.metrics.late', '$.metrics.jammed'"
        old.execute(f"UPDATE games SET json = json_remove(json, {gone})")
    results, rows = run(13, "old")
    assert rows[:20] == whole[:20] and len(rows) == 22
    assert "lack 4 games" in results["notes"][0] and "late" not in results["players"][0]


@pytest.mark.parametrize(
    ("rules", "options", "words"),
    [
        ({}, {}, "4.3.0's rules, default rewards"),
        ({"stops_collide": True}, {"rewards": "ecml2026"}, "4.2.6's rules, ecml2026 rewards"),
        ({}, {"penalties": {"collision_factor": 2}}, "default rewards with collision_factor=2"),
    ],
)
def test_the_heading_names_the_rules_and_rewards(rules, options, words):
    data = line(train([0, 1, E], (0, 3)), steps=5, rules=rules, version=2)
    results = evaluate("Flatland-v0", ["idle"], options={"level": data, **options})
    assert leaderboard(results).splitlines()[0].endswith(words)


def test_a_wrappers_own_pictures_are_in_the_gif(tmp_path):
    class Blue(GameWrapper):
        def render(self, state, world):
            return np.full((40, 40, 3), (0, 0, 255), np.uint8)

    options = {"n_agents": 2, "max_episode_steps": 5}
    evaluate("Flatland-v0", ["idle"], games=1, options=options, wrappers=[Blue], out=tmp_path)
    frame = np.array(Image.open(next(tmp_path.glob("*.gif"))).convert("RGB"))
    assert (frame[..., 2] > frame[..., 0] + 200.0).mean() > 0.3
