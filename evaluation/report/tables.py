"""The results as tables, which the terminal, the page and the CSV files all show."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from covey.core.files import replacing
from covey.core.options import printable
from covey.envs.registry import is_own
from covey.evaluation.intervals import FEWEST_DECISIVE, GAFFKE

Results = Mapping[str, Any]

#: The columns that hold intervals, and what starts the names of their two columns in a CSV file.
_INTERVALS = {
    "95% interval": "",
    "rating interval": "rating ",
    "worst-case interval": "worst-case ",
}
_EXPLAINED = {
    "as": "The team that the player held, and whose score is ranked.",
    "95% interval": "Where the mean of endless games would lie.",
    "draws": "Games in which it shared the first place.",
    "cut": "Games that had not ended at the move limit, and were scored as they stood.",
    "rating": "From who finished ahead of whom. A lead of 400 means odds of ten to one.",
    "worst case": "The win rate against the other side's play that is worst for the player.",
    "failures": "Games that it forfeited, by a crash, an illegal action or running out of time.",
}
_BY_GAFFKE = " Each end is Gaffke's bound."
_EXTRAPOLATED = " The score's range is not known, so covey estimates it from scores that differ."
_EXPLAINED_PAIRS = {
    "seeds": "Those on which the two met. Games on one seed share their luck, and count as one.",
    "mean lead": "The player's score less the other's, averaged over their games.",
    "ahead": "Games in which the player outscored the other. Tied and behind are the rest.",
    "told apart": "Yes if the interval of the mean lead excludes 0. No does not mean that they are "
    "equal, only that these games cannot say.",
}
_EXPLAINED_HISTORY = {
    "updates": "Those in which this version was entered. The first tournament is update 1.",
    "places": "Its place after each of those updates.",
    "rating": "From all games so far, so that old versions are on today's scale.",
}
_WEIGHT = "Nash weight"
_EXPLAINED_PAYOFFS = {
    _WEIGHT: "How often to choose the player, so that the best reply among these players gains "
    "least. It is solved from the means above, and has no interval.",
}
#: The most players' columns in a table of text.
NARROW = 8
_OPTION_LETTERS = 80


class ReportTable(NamedTuple):
    title: str
    #: All with the same keys. A value is text, a number, an interval or None.
    rows: list[dict[str, Any]]
    #: What a reader must be told of its columns, shown below it on a page.
    explained: Mapping[str, str] = MappingProxyType({})


class Withheld(NamedTuple):
    """A figure from too few games to tell a reader anything. Only the CSV file has it."""

    value: Any


def visible(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """For a reader: without the columns in which all is withheld."""
    shows = {name for row in rows for name, own in row.items() if not isinstance(own, Withheld)}
    return [{name: own for name, own in row.items() if name in shows} for row in rows]


def shown(value: Any) -> str:
    if value is None or isinstance(value, Withheld):
        return ""
    if isinstance(value, list | tuple):
        return " to ".join(map(shown, value))
    if isinstance(value, float) and 0 < abs(value) < 0.001:  # or a sure lead would read as none
        return f"{value:.1g}"
    if isinstance(value, float):
        return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 3}f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def labels(results: Results) -> list[str]:
    """The players' names, numbered where they repeat."""
    names = [player["name"] for player in results["players"]]
    return [f"{name} #{at}" if names.count(name) > 1 else name for at, name in enumerate(names, 1)]


def _brief(option: Any) -> str:
    """A whole level or graph may be given as data."""
    text = str(option)
    long = isinstance(option, dict | list) and len(text) > _OPTION_LETTERS
    return f"{text[:_OPTION_LETTERS]}..." if long else text


def heading(results: Results) -> str:
    options = "".join(f", {name}={_brief(value)}" for name, value in results["options"].items())
    options += "".join(f", in {name}" for name in results["wrappers"])
    alone = results["form"] == "alone"
    count = results["players"][0]["games"] if alone else results["games"]
    games = "1 game" if count == 1 else f"{count:,} games"
    games = f"{games} each" if alone else f"{results['form']}, {games}"
    rules = f", by {'; or '.join(results['rules'])}" if "rules" in results else ""
    return f"{results['env']}{options}: {games}, seed {results['seed']}{rules}"


def _ranked(results: Results) -> list[tuple[str, Mapping[str, Any]]]:
    names = labels(results)
    players = [(names[number], results["players"][number]) for number in results["ranking"]]
    return players + [(f"{row['name']} (baseline)", row) for row in results["baselines"]]


def _seeds(row: Mapping[str, Any]) -> int:
    return row.get("seeds_counted", row["games"])  # which older results lack


def _bounds(results: Results, bounds: Any, seeds: int) -> Any:
    """A few scores of unknown range give an interval that is wide beyond all use, or none."""
    telling = seeds >= FEWEST_DECISIVE or results.get("interval_method") == GAFFKE
    return bounds if bounds and telling else Withheld(bounds)


def _explained(results: Results) -> dict[str, str]:
    how = _BY_GAFFKE if results.get("interval_method") == GAFFKE else _EXTRAPOLATED
    return _EXPLAINED | {"95% interval": _EXPLAINED["95% interval"] + how}


def _figures(results: Results, row: Mapping[str, Any], metrics: bool = True) -> dict[str, Any]:
    cells = {
        "games": row["games"],
        **({"cut": row["games_cut"]} if results.get("games_cut") else {}),
        results["measure"]: row["score"],
        "95% interval": _bounds(results, row["interval"], _seeds(row)),
    }
    own = {name.replace("_", " "): row[name] for name in row["metrics"] if metrics}
    return cells | {name: value for name, value in own.items() if name not in cells}


def leaderboard(results: Results) -> ReportTable:
    rows = []
    for name, row in _ranked(results):
        team = (
            {"as": row.get("team")}
            if results["form"] == "alone" and results.get("sides", 1) > 1
            else {}
        )
        cells = {"player": name, **team, **_figures(results, row)}
        if "wins" in row:
            cells |= row.get("record", {"wins": row["wins"]})
        if len(results["players"]) > 1:
            rated = {
                "rating": round(row["rating"]) if "rating" in row else None,
                "rating interval": list(map(round, row.get("rating_interval", ()))) or None,
            }
            few = "rating" not in row or _seeds(row) < FEWEST_DECISIVE
            cells |= {column: Withheld(own) if few else own for column, own in rated.items()}
        if "worst_case" in row:
            cells |= {
                "worst case": row["worst_case"],
                "worst-case interval": row["worst_case_interval"],
                "found by": row["method"],
            }
        rows.append(cells | {"failures": row["failures"]})
    return ReportTable("Leaderboard", rows, _explained(results))


def by_team(results: Results) -> ReportTable:
    """Empty for covey's own games, which seat players against each other only in like teams."""
    ranked = [] if results["form"] == "alone" or is_own(results["env"]) else _ranked(results)
    rows = [
        {"as": team, "player": name, **_figures(results, row["teams"][team], metrics=False)}
        for team in dict.fromkeys(team for _, row in ranked for team in row.get("teams", ()))
        for name, row in ranked
        if team in row["teams"]
    ]
    return ReportTable("By team", rows)


def timings(results: Results) -> ReportTable:
    words = {"median": "median", "p99": "99th percentile", "worst": "worst"}
    rows = [
        {"player": name}
        | {word: row["seconds_per_move"][key] * 1000 for key, word in words.items()}
        for name, row in _ranked(results)
    ]
    return ReportTable("Milliseconds a move", rows)


def by_test(results: Results) -> ReportTable:
    ranked = _ranked(results)
    rows = [
        {"test": test, "player": name, **_figures(results, row["tests"][test])}
        for test in ranked[0][1].get("tests", ())
        for name, row in ranked
    ]
    return ReportTable("By test", rows)


def head_to_head(results: Results) -> ReportTable:
    """Each pair that met, with the higher in the ranking first."""
    names, place = labels(results), {number: at for at, number in enumerate(results["ranking"])}
    rows = {}
    for pair in results["head_to_head"]:
        if pair["difference"] is None:
            continue
        order = 1 if place[pair["players"][0]] < place[pair["players"][1]] else -1
        first, second = pair["players"][::order]
        wins, losses = [pair["wins"], pair["losses"]][::order]
        bounds = pair["interval"] and [order * end + 0.0 for end in pair["interval"][::order]]
        rows[place[first], place[second]] = {
            "player": names[first],
            "against": names[second],
            "seeds": pair["seeds"],
            "ahead": wins,
            "tied": pair["ties"],
            "behind": losses,
            "mean lead": order * pair["difference"] + 0.0,
            "95% interval": _bounds(results, bounds, pair["seeds"]),
            "told apart": "yes" if pair["apart"] else "no",
        }
    return ReportTable("Head to head", [rows[key] for key in sorted(rows)], _EXPLAINED_PAIRS)


def payoffs(results: Results, most: int | None = None) -> ReportTable:
    """With more than `most` columns, it keeps those that weigh most in the mixture."""
    if not (found := results.get("payoffs")):
        return ReportTable("", [])
    names, teams, mixture = labels(results), found["teams"], found["mixture"]
    weights = mixture["columns"] if mixture else [0] * len(found["columns"])
    kept = sorted(sorted(range(len(weights)), key=lambda at: -weights[at])[:most])
    columns = {f"against {names[found['columns'][at]]}": at for at in kept}
    rows = [
        {"player": names[player]}
        | ({_WEIGHT: mixture["rows"][place]} if mixture else {})
        | {name: found["table"][place][at] for name, at in columns.items()}
        for place, player in enumerate(found["rows"])
    ]
    what = ("mean lead in " if found["payoff"] == "lead" else "") + results["measure"]
    title = f"Payoffs: {what}" + (f", as {teams[0]} against {teams[1]}" if teams else "")
    if teams and mixture:
        last = {"player": f"({_WEIGHT} as {teams[1]})", _WEIGHT: None}
        rows.append(last | {name: weights[at] for name, at in columns.items()})
        title += f"; {shown(found['value'])} at the equilibrium"
    if len(kept) < len(weights):
        title += f" ({len(kept)} of {len(weights)} columns)"
    return ReportTable(title, rows, _EXPLAINED_PAYOFFS)


def history(results: Results) -> ReportTable:
    """A row for each version of each player of a ladder. Today's players come first, by rank."""
    entries = results["players"] + results.get("retired", [])
    places: dict[tuple[str, int], dict[int, int]] = defaultdict(dict)
    for number, update in enumerate(results.get("updates", ()), 1):
        for place, own in enumerate(update["players"], 1):
            places[own["name"], own["entry"]][number] = place
    rank = {entries[entry]["name"]: at for at, entry in enumerate(results["ranking"])}
    rows, versions = [], Counter[str]()
    for name, entry in sorted(places, key=lambda own: (rank.get(own[0], len(rank)), own[0])):
        row, own = entries[entry], places[name, entry]
        versions[name] += 1
        rated = "rating" in row and _seeds(row) >= FEWEST_DECISIVE
        rows.append(
            {
                "player": name,
                "version": versions[name],
                "updates": ", ".join(map(str, own)),
                "places": ", ".join(map(str, own.values())),
                **_figures(results, row, metrics=False),
                "rating": round(row["rating"]) if rated else None,
                "rating interval": [*map(round, row["rating_interval"])] if rated else None,
                "failures": row["failures"],
            }
        )
    return ReportTable(
        "History", rows if len(results.get("updates", ())) > 1 else [], _EXPLAINED_HISTORY
    )


def forfeits(results: Results) -> ReportTable:
    rows = [
        {"player": name, "game": forfeit["game"], "reason": forfeit["reason"]}
        for name, row in _ranked(results)
        for forfeit in row["forfeits"]
    ]
    return ReportTable("Forfeits", rows)


def notes(results: Results) -> list[str]:
    names, found = labels(results), [*results["skipped"], *results.get("notes", ())]
    if cut := results.get("games_cut"):
        found.append(
            f"{cut:,} of the {results['games']:,} games had not ended after {results['cut_at']:,} "
            "moves, and were cut and scored as they stood. --max-moves sets that limit."
        )
        if results["max_moves"] is None and len(results["episode_seeds"]) <= FEWEST_DECISIVE:
            found[-1] += " Give it, or --games, to play more of such games."
    pairs = {frozenset(pair["players"]): pair for pair in results["head_to_head"]}
    most = max((pair["seeds"] for pair in pairs.values()), default=FEWEST_DECISIVE)
    if most < FEWEST_DECISIVE:
        remedy = "vary the games" if results["repeated"] else "raise --games"
        found.append(f"For a verdict, {remedy}: it takes {FEWEST_DECISIVE} seeds, not {most}.")
    for first, second in results["too_close"] if most >= FEWEST_DECISIVE else ():
        pair = pairs[frozenset((first, second))]
        note = f"These games do not tell {names[first]} and {names[second]} apart"
        if pair["apart"]:
            note = f"{names[first]} has the higher rating, but {names[second]} the higher score"
        elif pair["seeds"] < FEWEST_DECISIVE:
            note += f": that takes {FEWEST_DECISIVE} seeds, and they met on {pair['seeds']}"
        found.append(f"{note}.")
    if (table := results.get("payoffs")) and table.get("failures"):
        found.append(
            f"The games that were added for the payoffs had {table['failures']:,} forfeits."
        )
    if table and not table["mixture"] and results["form"] != "challenge":
        found.append("Some players have not met, so there is no Nash mixture. Raise --games.")
    found += [
        f"NashConv of {pair['defenders']} and {pair['attacker']}: {pair['nash_conv']:.3f}."
        for pair in results.get("nash_conv", ())
    ]
    if results["repeated"]:
        found.append(
            f"{results['repeated']:,} of the games only repeated an earlier one, and count once. "
            "To vary the games, add --opening-moves 4."
        )
    return found + [
        f"{name} plays through {player['callable']!r}, the last callable in its file."
        for name, player in zip(names, results["players"], strict=True)
        if player.get("kind") == "kaggle" and player.get("callable", "agent") != "agent"
    ]


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """With a byte order mark, without which spreadsheets garble names."""
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8-sig", newline="", errors="replace") as file,
    ):
        writer = csv.writer(file)
        for number, row in enumerate(map(_split_intervals, rows)):
            if number == 0:
                writer.writerow(map(_inert, row))
            writer.writerow(map(_inert, row.values()))


def _split_intervals(row: Mapping[str, Any]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for name, own in row.items():
        value = own.value if isinstance(own, Withheld) else own
        if name in _INTERVALS:
            ends = value or (None, None)
            cells[f"{_INTERVALS[name]}low"], cells[f"{_INTERVALS[name]}high"] = ends
        else:
            cells[name] = value
    return cells


def _inert(value: Any) -> Any:
    """A terminal would act on control characters, and a spreadsheet would run a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip(" ").startswith(tuple("=+-@")) else text
