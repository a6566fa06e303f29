"""Small levels, drawn by hand."""

from covey.envs import parallel_env

N, E, S, W = range(4)


def piece(*links):
    """Track that joins each pair of sides. A side joined to itself is a dead end."""
    bits = 0
    for one, other in links:
        for entry, way_out in ((one, other), (other, one)):
            bits |= 1 << (15 - 4 * ((entry + 2) % 4) - way_out)
    return bits


PIECES = {
    " ": 0,
    "─": piece((E, W)),
    "│": piece((N, S)),
    "┌": piece((E, S)),
    "┐": piece((W, S)),
    "└": piece((E, N)),
    "┘": piece((W, N)),
    "┼": piece((E, W), (N, S)),
    "╶": piece((E, E)),
    "╴": piece((W, W)),
    "╷": piece((S, S)),
    "╵": piece((N, N)),
    "┬": piece((E, W), (W, S)),  # a switch for trains that head east
    "╥": piece((E, W), (E, S)),  # and for those that head west
    "┴": piece((E, N), (W, N)),  # symmetric: it cannot be crossed straight
}


def train(start, target, **more):
    return {"start": start, "targets": [[*target, heading] for heading in range(4)], **more}


def level(rows, *trains, steps=50, **more):
    width = max(map(len, rows))
    return {
        "format": "covey-flatland-level",
        "version": 1,
        "grid": [[PIECES[symbol] for symbol in row.ljust(width)] for row in rows],
        "trains": list(trains),
        "max_episode_steps": steps,
        **more,
    }


def line(*trains, length=12, **more):
    return level(["╶" + "─" * (length - 2) + "╴"], *trains, **more)


def started(data, **options):
    env = parallel_env("Flatland-v0", level=data, **options)
    env.reset(seed=0)
    return env


def run(env, action=2):
    """Play to the end with one action. Return each train's return and its last step."""
    returns, last, step = dict.fromkeys(env.agents, 0.0), {}, 0
    while env.agents:
        step += 1
        for agent, reward in env.step(dict.fromkeys(env.agents, action))[1].items():
            returns[agent] += reward
            last[agent] = step
    return list(returns.values()), [last[agent] for agent in returns]


def oddities():
    """Dead ends, a symmetric switch, a bridge, track that breaks off and a loop with no way out."""
    rows = [
        "╶─┬──┬─╥─┬── ",
        "  │  │ │ │   ",
        "╶─┼──┴─┘ └─╥┐",
        "  │        └┘",
        "  ╵          ",
    ]
    stop = {"places": [[0, 3, E], [0, 3, W]], "earliest_departure": 12, "latest_arrival": 9}
    trains = [
        train([0, 1, E], [2, 1], max_speed="2/3", latest_arrival=20, stops=[stop]),
        train([2, 1, E], [0, 1], max_speed="1/2", latest_arrival=30),
        train([3, 2, S], [0, 8], earliest_departure=3, stops=[stop, {"places": []}]),
        train([1, 5, S], [2, 0], max_speed="3/4", speed="1/4", earliest_departure=5),
        train([0, 4, W], [0, 4], earliest_departure=9),
        train([0, 8, E], [3, 12], max_speed="1/3", earliest_departure=20),
    ]
    malfunctions = {"rate": 0.05, "min_duration": 0, "max_duration": 3}
    data = level(rows, *trains, steps=90, level_free=[[2, 2]], malfunctions=malfunctions)
    data["grid"][2][11] = piece((W, E), (S, E))
    return data
