"""A player that is to be exploited, in the game in which it is measured."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from covey.core.bots import Bot
from covey.core.game import Game
from covey.core.jit import Array
from covey.core.options import unknown
from covey.envs.external.check import require_replays
from covey.envs.registry import is_own, make_game
from covey.envs.wrappers.opponent_sampling import Seating
from covey.evaluation.evidence import Evidence
from covey.evaluation.head_to_head import Leads, leads_of
from covey.evaluation.levels import GameSetup, find_levels, game_at
from covey.evaluation.matches import Bounds
from covey.evaluation.report.folder import write_report
from covey.evaluation.results import summarise
from covey.evaluation.resuming import play_missing
from covey.evaluation.scoring import checked_bounds, range_of_scores
from covey.evaluation.store import open_store
from covey.evaluation.submissions.process import Limits
from covey.evaluation.tournament import CROSS_PLAY, Tournament
from covey.evaluation.workers import Workers
from covey.policies.compatibility import same_view
from covey.policies.spec import PlayerSpec

PLAYER, RIVAL = 0, 1
_MOVES_TRIED = 4


@dataclass(frozen=True, repr=False)
class Target:
    """A rival takes one of `rival_teams` in turn, and `player` holds all other teams.

    It is also a PlayerSource, for the pool in which that rival trains.
    """

    player: PlayerSpec
    setup: GameSetup
    #: As the user gave them, with those that open the seats.
    options: Mapping[str, Any]
    rival_teams: tuple[int, ...]
    bounds: Bounds

    kind: ClassVar[str] = "target"

    @classmethod
    def of(
        cls,
        env: Any,
        options: Mapping[str, Any],
        player: Any,
        team: str | None = None,
        opening_moves: int = 0,
        max_moves: int | None = None,
    ) -> "Target":
        options = _with_open_seats(env, options)
        (setup,) = find_levels(env, options, None)
        if len((game := game_at(setup)).teams) < 2:
            raise ValueError(
                f"{game.id} has one team here, so nobody can play against it; choose a game of "
                "teams, or measure the player with covey evaluate"
            )
        require_replays(game, "an evaluation")
        spec = PlayerSpec.of(player).loaded(game)
        bounds = checked_bounds(game, opening_moves, max_moves)
        return cls(spec, setup, options, _rival_teams(game, spec, team), bounds)

    @property
    def game(self) -> Game[Any]:
        return game_at(self.setup)

    @property
    def seatings(self) -> list[tuple[int, ...]]:
        teams = range(len(self.game.teams))
        return [tuple(RIVAL if t == own else PLAYER for t in teams) for own in self.rival_teams]

    def identity(self) -> Any:
        return self.player.identity()

    def searches(self, settings: Mapping[str, Any]) -> bool:
        return False

    def bots(self, game: Game[Any], settings: Mapping[str, Any]) -> list[Bot]:
        """The player sees what it sees when it is measured, however `game` shows itself."""
        seen = game if same_view(self.game.full, game.full) else self.game
        one_side = len(game.teams) == 2 and len(self.rival_teams) == 1
        bots = self.player.bots(seen, 1 - self.rival_teams[0] if one_side else None)
        return bots if seen is game else game.full.adopt(bots)

    def can_be_met_by(self, rival: PlayerSpec) -> bool:
        game = self.game
        try:
            able = [agent for bot in rival.loaded(game).bots(game) for agent in bot.agents]
        except ValueError:
            return False
        return bool(np.isin(game.seats[np.isin(game.team_of, self.rival_teams)], able).all())

    def leads_of(self, rival: PlayerSpec, seeds: Array) -> Leads:
        """A game for each of `seeds`: how far `rival` finishes ahead of the player."""
        game, turns = self.game, np.arange(len(seeds)) % len(self.rival_teams)
        seatings, teams = np.array(self.seatings)[turns], np.array(self.rival_teams)[turns]
        players = [self.bots(game, {}), rival.bots(game)]
        return leads_of(game, players, seatings, teams, seeds, self.bounds)

    def try_out(self) -> None:
        """A few moves find most players that cannot play, before any training."""
        brief = replace(self, bounds=Bounds(max_moves=_MOVES_TRIED))
        brief.leads_of(PlayerSpec("random"), np.arange(len(self.rival_teams), dtype=np.uint64))

    def measure(
        self, rival: PlayerSpec, games: int, seed: int, out: Path | None = None
    ) -> dict[str, Any]:
        """The results of an evaluation of the two, whose report goes to `out`."""
        game = self.game
        tournament = Tournament(
            levels=[self.setup],
            entries=[self.player, rival.loaded(game)],
            players=2,
            form=CROSS_PLAY,
            seats=len(game.teams),
            games=games,
            seed=seed,
            limits=Limits(),
            score_range=range_of_scores(game),
            bounds=self.bounds,
            own_seeds=len(game.teams) > 2 and is_own(game.source),
            seatings=self.seatings,
        )
        with open_store(out, resume=False) as store:
            evidence = Evidence(play_missing(tournament, store, Workers()), store)
            results = summarise(evidence, store, self.options, [])
            if out is not None:
                write_report(out, evidence, store, results)
        return results


def _with_open_seats(env: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Where a game seats its own players by default, the options that make them leave."""
    game = make_game(env, **options)
    if len(game.teams) > 1 or game.full is game:
        return dict(options)
    opened = {n: own for n, own in game.full.options if n in game.training_options}
    opened = {name: own for name, own in opened.items() if getattr(game.options, name) != own}
    for name in sorted(opened.keys() & options.keys()):
        raise ValueError(f"{name} holds the seats that the exploiter needs; leave that option out")
    return {**options, **opened}


def _rival_teams(game: Game[Any], player: PlayerSpec, team: str | None) -> tuple[int, ...]:
    """Where each side is scored alone, a player takes the first that it can, as in `evaluate`."""
    try:
        free = tuple(Seating(player, game).teams.tolist())
    except ValueError:
        raise ValueError(
            f"{player.name} must play all teams but the exploiter's, and cannot; give a player "
            f"that plays {len(game.teams) - 1} of {game.id}'s teams"
        ) from None
    if team is None:
        return free[-1:] if game.full.scored_alone and len(game.teams) == 2 else free
    if team not in game.teams:
        raise unknown("--team", team, game.teams)
    if len(game.teams) > 2:
        raise ValueError(
            f"{game.id} has {len(game.teams)} teams, of which the player holds all but one; leave "
            "out --team"
        )
    if (other := 1 - game.teams.index(team)) not in free:
        raise ValueError(f"{player.name} does not play {team}; leave out --team")
    return (other,)
