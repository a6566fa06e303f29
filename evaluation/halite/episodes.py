"""A Halite episode as the report shows it: fleets on the board, and why ships were lost."""

import base64
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageColor

from covey.core.jit import Array
from covey.envs.halite import Replay, kaggle, replays
from covey.envs.halite.render import render
from covey.envs.halite.state import State, id_text
from covey.evaluation.halite.endings import ELIMINATION, ending, exits
from covey.evaluation.halite.ship_losses import CAUSES, analyse
from covey.evaluation.report.episodes import Episode
from covey.evaluation.report.scenes import Scene
from covey.evaluation.report.tables import ReportTable

_FLEET = {
    "started": "Ships at the start. With those spawned, less those converted and lost, it gives "
    "those left at the end.",
    "converted": "Ships that became shipyards.",
    "lost": "Ships that sank. The next six columns are the causes, and add up to it.",
    "cargo lost": "Halite that sank with them.",
    "spent": "Halite paid for ships and shipyards.",
}


class HaliteEpisode(Episode):
    @cached_property
    def replay(self) -> Replay:
        game, named = self.game, dict(zip(self.teams, self.names, strict=True))
        actions = self.record.actions
        if game is not game.full:  # built-in players hold some seats
            actions = np.concatenate(
                [moves[0] for moves in map(game.seated_moves, self.states[1:]) if moves]
            )
        names = tuple(named.get(agent, agent) for agent in game.full.agents)
        states = State(*map(np.concatenate, zip(*self.bare_states, strict=True)))
        return Replay(kaggle.halite_of(game.unwrapped), names, states, actions, None)

    @cached_property
    def accounts(self) -> list[dict[str, Any]]:
        return analyse(self.replay)

    def scene(self) -> Scene:
        return halite_scene(self.replay, self.accounts, self._seat_colours)

    @cached_property
    def _seat_colours(self) -> list[str]:
        return [*map(self.colour_of, self.game.full.teams)]

    def picture(self, state: Any) -> Array:
        colours = [ImageColor.getrgb(own) for own in self._seat_colours]
        return render(self.replay.game.rules, self.game.unwrapped_state(state), 0, colours)

    def ending(self) -> str:
        return ending(self.replay)

    def remarks(self) -> list[list[str]]:
        out, seats = exits(self.replay), map(self.game.full.teams.index, self.teams)
        return [[f"eliminated at step {out[seat].step}"] if seat in out else [] for seat in seats]

    def explained(self) -> dict[str, str]:
        return {
            "reward": f"The final bank. {ELIMINATION}",
            "first seat score": "The mean reward of whoever held the first seat.",
            "best score": "The mean of the highest reward in each game, whoever had it.",
        }

    def losses(self) -> list[dict[str, Any]]:
        return [self.accounts[self.game.full.teams.index(team)] for team in self.teams]

    @staticmethod
    def loss_table(scope: str, accounts: Sequence[Mapping[str, Any]]) -> ReportTable:
        fleet = ("started", "spawned", "converted", "lost", "left")
        rows = [
            {"player": account["name"]}
            | {key: account[key] for key in fleet}
            | {cause: account["causes"][cause] for cause in CAUSES}
            | {
                key.replace("_", " "): account[key]
                for key in ("shipyards_lost", "cargo_lost", "spent")
            }
            for account in accounts
        ]
        return ReportTable(f"Ships{scope}", rows, _FLEET | CAUSES)

    def save(self, stem: Path) -> None:
        game, names, states, actions = (
            getattr(self.replay, part) for part in ("game", "names", "states", "actions")
        )
        if game.options.safe_moves:  # Kaggle's engine would not cancel the same orders
            return
        frames = [replays.frame(states)]
        for row, orders in enumerate(actions):
            frames.append(replays.frame(states, row + 1, kaggle.actions_to(states, row, orders)))
        settings = kaggle.configuration(game, states)
        replays.write_replay(stem.with_suffix(".json.gz"), settings, frames, names)


EPISODE = HaliteEpisode


def halite_scene(replay: Replay, accounts: list[dict[str, Any]], colours: Sequence[str]) -> Scene:
    states, size = replay.states, replay.game.rules.size
    units: dict[tuple[str, int], dict[str, Any]] = {}
    before: dict[tuple[str, int], list[Any]] = {}
    for row, (_, ships, yards, _) in enumerate(states.counts.tolist()):
        now: dict[tuple[str, int], list[Any]] = {
            ("shipyard", id): [owner, cell % size, cell // size, None]
            for id, cell, owner in states.yards[row, :yards].tolist()
        } | {
            ("ship", id): [owner, cell % size, cell // size, None, round(cargo, 3)]
            for cargo, id, cell, owner, _ in states.ships[row, :ships].tolist()
        }
        for (kind, id), seen in now.items():
            if (kind, id) not in units:
                facts = {"player": replay.names[seen[0]]}
                unit = {"name": f"{kind} {id_text(id)}", "shape": kind, "colour": colours[seen[0]]}
                units[kind, id] = unit | {"owner": seen[0], "facts": facts, "track": []}
            if seen != before.get((kind, id)):
                units[kind, id]["track"].append([row, *seen[1:]])
        for gone in before.keys() - now.keys():
            units[gone]["track"].append([row, None])
        before = now
    steps = states.counts["step"].tolist()
    marks = [
        {
            "step": loss["step"] - steps[0],
            "unit": f"{loss['unit']} {loss['id']}",
            "at": [loss["cell"] % size, loss["cell"] // size],
            "text": f"{account['name']} loses {loss['unit']} {loss['id']}: {loss['cause']}",
        }
        for account in accounts
        for loss in account["losses"]
    ]
    on_the_board = {unit["name"] for unit in units.values()}
    fleeting = [
        {"name": name, "shape": loss["unit"], "track": [], "colour": colours[loss["player"]]}
        | {"owner": loss["player"]}
        | {"facts": {"player": account["name"], "life": f"built and lost in step {loss['step']}"}}
        for account in accounts
        for loss in account["losses"]
        if (name := f"{loss['unit']} {loss['id']}") not in on_the_board
    ]
    players = [
        {"name": name, "colour": own} for name, own in zip(replay.names, colours, strict=True)
    ]
    out = {seat: {"out": own.row} for seat, own in exits(replay).items()}
    amounts = states.halite.round().clip(0, 2**16 - 1).astype("<u2")
    return {
        "steps": steps,
        "width": size,
        "height": size,
        "heat": base64.b64encode(amounts.tobytes()).decode(),
        "heat_name": "halite here",
        "fields": ["cargo"],
        "units": sorted([*units.values(), *fleeting], key=lambda unit: unit["shape"] == "ship"),
        "marks": sorted(marks, key=lambda mark: mark["step"]),
        "players": players,
        "series": [own | out.get(seat, {}) for seat, own in enumerate(players)],
        "ending": ending(replay),
        "legend": "A disc is a ship, with a white core for its cargo. A square is a shipyard."
        + (" A player's row is struck through once it is out of the game." if out else ""),
        "curves": {
            name: [account["curves"][name] for account in accounts]
            for name in accounts[0]["curves"]
        },
    }
