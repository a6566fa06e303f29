"""The files of a finished evaluation. They are made from its store, and can be made again."""

import copy
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from covey.core.files import replacing, write_json
from covey.core.jit import Array
from covey.core.options import printable
from covey.evaluation.accounts import account_of
from covey.evaluation.evidence import Evidence
from covey.evaluation.game_parts import part_for
from covey.evaluation.levels import game_at
from covey.evaluation.report import captions, tables
from covey.evaluation.report.colours import colour_of
from covey.evaluation.report.episodes import Episode, episode_type
from covey.evaluation.report.gifs import Gif
from covey.evaluation.report.page import Page, printable_lines
from covey.evaluation.report.selection import Selection
from covey.evaluation.store import RESULTS, GameResult, Store
from covey.evaluation.tournament import ALONE, Tournament

PAGE = "report.html"
#: For each player: games played back for curves, losses and replay files.
STUDIED = 20
_MOST_GIFS, _POINTS = 8, 200


def write_report(out: Path, evidence: Evidence, store: Store, results: dict[str, Any]) -> None:
    """Adds to `results` what playing the recorded games back shows."""
    tournament, games, names = evidence.tournament, evidence.games, tables.labels(results)
    names += [row["name"] for row in results["retired"]]
    for baseline in tournament.entries[tournament.rated :]:
        names.append(f"{baseline.name} (baseline)" if baseline.name in names else baseline.name)
    names = list(map(printable, names))  # for replay files and GIFs too
    rows = dict(enumerate(results["players"] + results["retired"] + results["baselines"]))
    retired = range(tournament.players, tournament.rated)
    _remove_logs(out)
    delays = _write_accounts(out, evidence, store, names, results)
    page = Page(tables.heading(results))
    page.notes = tables.notes(results)
    page.colours = {name: colour_of(number) for number, name in enumerate(names)}
    page.charts.append(_running_means(games, names, retired, results["measure"], page))

    curves: dict[int, list[Array]] = defaultdict(list)
    accounts: dict[int, list[dict[str, Any]]] = defaultdict(list)
    gifs: dict[int, Gif] = defaultdict(Gif)
    episode_of = functools.partial(_episode, tournament, store, names, page)
    for result in _studied(tournament, store, games):
        episode = episode_of(result)
        for entry, curve in zip(result.seating, episode.curves(), strict=True):
            curves[entry].append(curve)
        for entry, account in zip(result.seating, episode.losses(), strict=False):
            accounts[entry].append({k: v for k, v in account.items() if k != "curves"})
        episode.save(out / "replays" / f"game-{result.number}")
        own = [entry for entry in result.seating if entry < tournament.players]
        starring = own[0] if tournament.form == ALONE and own else 0
        if own and starring < _MOST_GIFS and not gifs[starring].is_enough:
            gifs[starring].add(episode.picture, episode.states)
    for entry in retired:
        curves.pop(entry, None)
        accounts.pop(entry, None)
    if episode.has_curves:
        page.charts.append(_mean_curves(curves, names, episode.measure, page))
    shown, selection = [], Selection(tournament, games, store)
    for result in selection.to_show():
        if page.has_room():
            seen, level = episode_of(result), tournament.levels[result.level].name
            worst_of = [names[entry] for entry in selection.worst_for(result)]
            scene = seen.scene() | {"ending": captions.ending(result, seen)}
            page.add_scene(captions.title(result, seen, level, worst_of), scene)
            shown.append(result)
    page.coverage = selection.coverage(shown, names)

    for entry, gif in gifs.items():
        rows[entry]["gif"] = f"{_file_name(entry, names)}.gif"
        gif.write(out / rows[entry]["gif"])
    for entry, own_accounts in accounts.items():
        rows[entry]["losses"] = _mean_account(own_accounts)
    lost = [rows[entry]["losses"] | {"name": names[entry]} for entry in sorted(accounts)]
    seatings = {game.number: game.seating for game in games}
    for number, seat, text in store.logs():
        name = f"{_file_name(seatings[number][seat], names)}-game-{number}.log"
        with replacing(out / "logs" / name) as draft:
            draft.write_text(printable_lines(text), encoding="utf-8")
    page.logs = [
        (f"{names[entry]}, game {forfeit['game']}", forfeit["log"])
        for entry, row in rows.items()
        for forfeit in row["forfeits"]
        if forfeit["log"]
    ]
    page.explained = {**episode.explained(), **delays.explained}
    made = {
        "leaderboard": tables.leaderboard(results),
        "history": tables.history(results),
        "teams": tables.by_team(results),
        "tests": tables.by_test(results),
        "delays": delays,
        "head_to_head": tables.head_to_head(results),
        "payoffs": tables.payoffs(results),
        "losses": episode.loss_table(f" a game, in up to {STUDIED} games of each player", lost),
        "timings": tables.timings(results),
    }
    page.tables = [*made.values(), tables.forfeits(results)]
    for name, table in made.items():
        if table.rows:
            tables.write_csv(out / f"{name}.csv", table.rows)
    tables.write_csv(out / "games.csv", list(_game_rows(tournament, games, names)))
    page.link_files(out, RESULTS)
    page.write(out / PAGE)
    write_json(out / RESULTS, results)


def _remove_logs(out: Path) -> None:
    """They are written again from the store. In a ladder, their players' numbers have changed."""
    for path in (out / "logs").glob("*"):
        if re.fullmatch(r"\d+-.*-game-\d+\.log", path.name):
            path.unlink()


def _write_accounts(
    out: Path, evidence: Evidence, store: Store, names: list[str], results: dict[str, Any]
) -> tables.ReportTable:
    """The file with a row for each unit of each game, in a game that has one. Returns its sums."""
    tournament, stored = evidence.tournament, store.accounted()
    if not (part := part_for(game_at(tournament.levels[0]), "accounts")):
        return tables.ReportTable("", [])
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    known = stored | store.recorded()
    if missing := sum(result.number not in known for result in evidence.games):
        results["notes"].append(
            f"{part.UNITS}.csv and its table lack {missing:,} games, of which an earlier release "
            "stored only the scores."
        )

    def rows() -> Iterator[dict[str, Any]]:
        for result in (own for own in evidence.games if own.number in known):
            level, player = tournament.levels[result.level], names[result.seating[0]]
            if result.number not in stored and (record := store.record(result.number)):
                seed = int(tournament.seeds[result.round, result.level])
                units = account_of(game_at(level), seed, record)
            else:
                units = store.account(result.number)
            totals[player].update(part.totals(units))
            game = _game_cells(tournament, result) | {"player": player}
            yield from (game | unit for unit in units)

    tables.write_csv(out / f"{part.UNITS}.csv", rows())
    return part.table(totals)


def _game_cells(tournament: Tournament, result: GameResult) -> dict[str, Any]:
    level = tournament.levels[result.level].name
    seed = tournament.reset_seed(result.round, result.level)
    return {"game": result.number, "seed": seed} | ({"level": level} if level else {})


def _studied(tournament: Tournament, store: Store, games: list[GameResult]) -> Iterator[GameResult]:
    studied, recorded = Counter[int](), store.recorded()
    # Spread over the levels, or a folder's curves would be those of its first test.
    stride = -(-len(tournament.levels) // STUDIED)
    for result in games:
        own = [e for e in result.seating if not tournament.players <= e < tournament.rated]
        wanted = result.level % stride == 0 and any(studied[e] < STUDIED for e in own)
        is_fair = result.number in recorded and tournament.in_sample(result.round, result.seating)
        if wanted and is_fair:
            studied.update(set(result.seating))
            yield result


def _episode(
    tournament: Tournament, store: Store, names: list[str], page: Page, result: GameResult
) -> Episode:
    game, record = game_at(tournament.levels[result.level]), store.record(result.number)
    assert record is not None
    game = game.full if record.actions.shape[1] > len(game.agents) else game
    game = copy.deepcopy(game) if game.experience else game
    seed = int(tournament.seeds[result.round, result.level])
    players = [names[entry] for entry in result.seating]
    return episode_type(game)(
        game, seed, record, result.teams, players, [*map(page.colour, players)]
    )


def _file_name(entry: int, names: list[str]) -> str:
    label = re.sub(r"[^\w.-]+", "_", Path(names[entry]).name)[:50]
    return f"{entry + 1}-{label}"


def _chart(title: str, x: str, first: int, values: dict[str, Array], page: Page) -> dict[str, Any]:
    lines = []
    for name, line in values.items():
        at = np.linspace(0, len(line) - 1, min(len(line), _POINTS)).round().astype(int)
        lines.append(
            {
                "name": name,
                "colour": page.colour(name),
                "x": (at + first).tolist(),
                "y": line[at].tolist(),
            }
        )
    return {"title": title, "x": x, "lines": lines}


def _running_means(
    games: list[GameResult], names: list[str], retired: range, measure: str, page: Page
) -> dict[str, Any]:
    scores: dict[int, dict[int, float]] = defaultdict(dict)
    for result in games:
        for entry, score in zip(result.seating, result.scores, strict=True):
            scores[entry][result.number] = score
    lines = {
        names[entry]: np.cumsum(list(own.values())) / np.arange(1, len(own) + 1)
        for entry, own in sorted(scores.items())
        if entry not in retired
    }
    return _chart(f"Mean {measure} so far", "games", 1, lines, page)


def _mean_curves(
    curves: dict[int, list[Array]], names: list[str], measure: str, page: Page
) -> dict[str, Any]:
    """A game that ends early keeps its last value."""
    length = max(len(curve) for own in curves.values() for curve in own)
    lines = {
        names[entry]: np.mean([np.pad(c, (0, length - len(c)), "edge") for c in own], axis=0)
        for entry, own in sorted(curves.items())
    }
    counts = sorted({len(own) for own in curves.values()})
    sample = " to ".join(map(str, dict.fromkeys([counts[0], counts[-1]])))
    title = f"Mean {measure} within a game, in a sample of {sample} for each player"
    return _chart(title, "step", 0, lines, page)


def _mean_account(accounts: list[dict[str, Any]]) -> dict[str, Any]:
    def means(parts: list[dict[str, Any]]) -> dict[str, float]:
        keys = [key for key, value in parts[0].items() if isinstance(value, int | float)]
        return {key: float(np.mean([part[key] for part in parts])) for key in keys}

    causes = means([account["causes"] for account in accounts])
    return {"games": len(accounts), **means(accounts), "causes": causes}


def _game_rows(
    tournament: Tournament, games: list[GameResult], names: list[str]
) -> Iterator[dict[str, Any]]:
    any_cut = any(result.cut_at for result in games)
    for result in games:
        for seat, entry in enumerate(result.seating):
            yield {
                **_game_cells(tournament, result),
                "seat": result.teams[seat],
                "player": names[entry],
                "score": result.scores[seat],
                "forfeit": result.forfeits[seat],
                **({"cut at": result.cut_at or None} if any_cut else {}),
                **(result.metrics if tournament.form == ALONE else {}),
            }
