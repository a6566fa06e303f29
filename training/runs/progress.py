"""One readable line of training progress, in place of Tune's tables."""

import math
from collections.abc import Mapping
from typing import Any

from covey.callbacks.metrics import GAME_RESULTS


def headline(result: Mapping[str, Any]) -> str:
    runners = result.get("env_runners", {})
    steps = sum(runners.get("num_module_steps_sampled_lifetime", {}).values())
    figures = runners.get(GAME_RESULTS) or {"return": runners.get("episode_return_mean", math.nan)}
    studied = {f"network's {name}": value for name, value in result.get("study", {}).items()}
    figures = dict(sorted(figures.items())) | studied
    parts = [f"iteration {result['training_iteration']}", f"{steps:,.0f} agent-steps"]
    if "rating" in (pool := result.get("pool", {})):
        parts.append("rating {rating:.0f} ({low:.0f} to {high:.0f})".format(**pool))
    if "validation" in result:
        parts.append(f"lead {result['validation']['lead']:.3g}")
    if "gating" in result:
        parts.append(f"promotions {result['gating']['promotions']}")
    if "curriculum" in result:
        parts.append(f"stage {result['curriculum']['stage']}")
    parts += [
        f"{name.replace('_', ' ')} {value:.3f}"
        for name, value in figures.items()
        if not math.isnan(value)
    ]
    return "  ".join(parts)
