"""The terms of a unit's pay. Its own part of the bank would pay nobody for what helps the fleet."""

from collections.abc import Mapping
from typing import NamedTuple

from covey.core.options import unknown


class Pay(NamedTuple):
    #: The share of its cargo that counts towards a ship's worth.
    cargo: float = 0.5
    #: What a ship is worth, in its cost.
    ship: float = 1.0
    #: The last steps of the game, over which a unit's cost is written off.
    write_off: float = 300.0
    #: A shipyard's share of what is unloaded there, less if another is near enough to have served.
    commission: float = 0.4
    #: The share of a sunk rival's cargo and worth that the lighter ships around it get.
    bounty: float = 1.0
    #: The share of its worth that a ship gets back if it takes a rival's unit down with it.
    trade: float = 0.0
    #: Charged at a launch for each ship of the fleet, which the new one takes cells and prey from.
    crowding: float = 0.02
    #: The share of its cost that an early launch is spared, less for each ship of the fleet.
    #: A beginner's ships lose money. Without this it may stop launching, and never try again.
    opening: float = 1.0
    #: For ending a step on a shipyard that a rival could reach, as a share of a shipyard's cost.
    guarding: float = 0.05
    #: The share of mined halite that is charged, beside a shipyard, for the growth that it ends.
    regrowth: float = 1.0
    #: `UnitRewards.priors`, and its temperature in halite.
    launch_prior: float = 0.3
    convert_prior: float = 0.003
    temperature: float = 50.0
    #: Under "plans": charged for each halite mined in the farm before it is ripe.
    spoiling: float = 0.0
    #: Charged for each point that a choice scores below `farmer`'s, and the same for a guard, a
    #: founder or a hull, whose work is for the others.
    advice: float = 0.0
    duty: float = 0.0


PAY = Pay()
#: Under "plans", where `farmer` says when to build and what to guard.
PLAN_PAY = Pay(
    **dict.fromkeys(("commission", "crowding", "opening", "guarding", "regrowth"), 0.0),
    **dict.fromkeys(("launch_prior", "convert_prior"), 0.0),
    cargo=0.6,
    ship=3.5,
    write_off=100.0,
    bounty=1.2,
    trade=0.85,
    spoiling=1.2,
    advice=0.25,
    duty=0.7,
)
_PLANS_ONLY = ("spoiling", "advice", "duty")
_CHOICES_ONLY = ("crowding", "opening", "launch_prior", "convert_prior", "temperature")


def pay_of(observation: str, given: Mapping[str, float]) -> Pay:
    """The usual terms under `observation`, with those `given` in their place."""
    usual, idle = (PLAN_PAY, _CHOICES_ONLY) if observation == "plans" else (PAY, _PLANS_ONLY)
    terms = [name for name in Pay._fields if name not in idle]
    for name, value in given.items():
        if observation == "planes":
            raise ValueError("units are paid only under observation='choices' or 'plans'")
        if name not in terms:
            raise unknown(f"term for {observation!r}", name, terms)
        most = 1 if name.endswith("prior") else 1e6
        if not 0 <= value < most:
            raise ValueError(f"{name} must be at least 0 and below {most:,.0f}")
    return usual._replace(**given)
