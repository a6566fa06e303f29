"""Each seed's final score, from fresh games that all the runs share."""

import contextlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from covey.core.game import Game
from covey.core.jit import Array
from covey.core.options import short_repr
from covey.envs.external.check import require_replays
from covey.envs.external.sources import as_data
from covey.envs.external.teams import require_teams
from covey.envs.registry import is_own, make_game, options_type
from covey.envs.unused import stored_options
from covey.evaluation.head_to_head import team_scores
from covey.evaluation.matches import Bounds, episode_seeds, one_team, play
from covey.policies.export import read_trained
from covey.policies.spec import PlayerSpec
from covey.training.comparison.runs import Trial, Variant

#: A game's id, its options as plain data, and those that may differ.
Identity = tuple[Any, dict[str, Any], set[str]]


@dataclass(frozen=True)
class Games:
    """What the command line says of the final games."""

    count: int
    seed: int
    options: dict[str, Any]
    against: PlayerSpec | None = None
    env: str | None = None


class Scores(NamedTuple):
    game: Game[Any]
    against: str | None
    by_variant: list[Array]  # (seeds, games)


def play_final_games(
    variants: Sequence[Variant], games: Games, say: Callable[[str], None]
) -> Scores:
    policies = [[read_trained(own.export or own.checkpoint) for own in v.trials] for v in variants]  # type: ignore[arg-type]
    learned = [
        (v.name, own.game) for v, sets in zip(variants, policies, strict=True) for own in sets
    ]
    require_one_game([(name, _identity(game)) for name, game in learned], games.options)
    game = _common_game([game for _, game in learned], games)
    contested = len(game.teams) > 1 and not game.scored_alone
    if games.against and not contested:
        raise ValueError(
            f"--against is for several open teams, which this {game.id} lacks; leave it out"
        )
    rival = (games.against or PlayerSpec(game.baseline)).loaded(game) if contested else None
    seeds, found = episode_seeds(games.seed, games.count), []
    for variant, sets in zip(variants, policies, strict=True):
        rows = []
        for number, own in enumerate(sets, 1):
            say(f"playing {variant.name}, seed {number} of {len(sets)}")
            rows.append(
                _scores(game, PlayerSpec(own, name=variant.name).checked(game), rival, seeds)
            )
        found.append(np.array(rows))
    return Scores(game, rival.name if rival else None, found)


def _scores(game: Game[Any], player: PlayerSpec, rival: PlayerSpec | None, seeds: Array) -> Array:
    bots = player.bots(game)
    if rival is None:
        return play(game, one_team(game, bots), seeds).scores
    # It takes each team that it can play in turn.
    able = np.unique(game.team_of[np.isin(game.seats, [a for bot in bots for a in bot.agents])])
    seats = able[np.arange(len(seeds)) % len(able)]
    seatings = (np.arange(len(game.teams)) != seats[:, None]).astype(np.int64)
    scores = team_scores(game, [bots, rival.bots(game)], seatings, seeds, Bounds())
    if not np.isfinite(own := scores[np.arange(len(seeds)), seats]).all():
        raise ValueError(f"{player.name}: forfeits a game; `covey evaluate` says why")
    return own


def _identity(game: Game[Any]) -> Identity:
    free = {*game.view_options, *game.training_options}
    if not is_own(game.source):
        return (game.id, game.fingerprint), as_data(dict(game.options)), free
    return game.id, game.options.model_dump(mode="json"), free


def logged_identity(trial: Trial) -> Identity:
    """From Tune's log, in which an object stands as its repr."""
    if trial.export:
        return _identity(read_trained(trial.export).game)
    id, options = trial.env
    if isinstance(id, str) and (inside := re.match(r"Source\(game='([^']+)'", id)):
        id = inside[1]  # under wrappers
    if not is_own(id):
        return id, json.loads(re.sub(r" at 0x[0-9a-f]+", "", json.dumps(options))), set()
    usual, known = make_game(id), options_type(id)().model_dump(mode="json")
    free = {*usual.view_options, *usual.training_options}
    return usual.id, known | {name: options[name] for name in known if name in options}, free


def require_one_game(
    games: Sequence[tuple[str, Identity]], settled: Mapping[str, Any] | None
) -> None:
    """Options among `settled` may differ. It is None if no games are played."""
    (first, (id, options, free)), remedy = games[0], "compare runs of one game"
    for name, (other_id, other, also_free) in games[1:]:
        if id != other_id:
            raise ValueError(f"{first} learned {_name(id)}, and {name} {_name(other_id)}; {remedy}")
        for key in sorted(options.keys() & other.keys() - free - also_free - set(settled or ())):
            pair = options[key], other[key]
            # A level that is data in an export is only a repr in a log.
            if pair[0] != pair[1] and not (settled is None and {*map(type, pair)} == {str, dict}):
                remedy += "" if settled is None else f", or score all on one with --set {key}=..."
                raise ValueError(
                    f"{first} and {name} are of different games ({key} {short_repr(pair[0])} and "
                    f"{short_repr(pair[1])}); {remedy}"
                )


def _name(id: Any) -> str:
    return " with ".join(id) if isinstance(id, tuple) else str(id)


def _common_game(learned: Sequence[Game[Any]], games: Games) -> Game[Any]:
    """The first run's, with the usual value of any training option on which the runs differ."""
    first = learned[0]
    if not is_own(first.source) and not games.env:
        raise ValueError(f"{first.id} is not one of covey's games; name it with --env MODULE:NAME")
    own = first.options.given() if is_own(first.source) else _identity(first)[1]
    # An opponent that learns would not be the same for all.
    learns = any(game.experience is not None for game in learned)
    for name in first.training_options:
        if learns or len({repr(getattr(game.options, name, None)) for game in learned}) > 1:
            own.pop(name, None)
    with contextlib.nullcontext() if games.options else stored_options():
        game = make_game(games.env or first.id, **own | games.options).for_evaluation()
    require_teams(game)
    require_replays(game, "a comparison")
    if game.experience is not None:
        raise ValueError("that opponent learns, so it would differ between runs; --set another")
    return game
