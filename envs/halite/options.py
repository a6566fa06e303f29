"""The options of Halite-v0. The first ones are Kaggle's settings, in snake case."""

from typing import Literal

from pydantic import Field, ValidationInfo, field_validator

from covey.core.options import Options
from covey.envs.halite.pay import pay_of

MAX_SIZE, MAX_STEPS = 64, 100_000
# Below these, amounts stay where a double holds every thousandth.
MAX_HALITE, MAX_REGEN = 10**9, 1000


class Settings(Options):
    episode_steps: int = Field(400, ge=1, le=MAX_STEPS, description="frames, the start included")
    size: int = Field(21, ge=2, le=MAX_SIZE, description="cells along a side")
    starting_halite: int = Field(24_000, ge=0, le=MAX_HALITE, description="on the whole board")
    spawn_cost: int = Field(500, ge=0, le=MAX_HALITE, description="of a ship")
    convert_cost: int = Field(500, ge=0, le=MAX_HALITE, description="of a shipyard")
    move_cost: float = Field(0, ge=0, le=1, description="share of its cargo that a move costs")
    collect_rate: float = Field(0.25, ge=0, le=1, description="share of a cell mined in a step")
    regen_rate: float = Field(0.02, ge=0, le=MAX_REGEN, description="growth of a cell in a step")
    max_cell_halite: int = Field(500, ge=0, le=MAX_HALITE, description="where growth stops")
    random_seed: int | None = Field(
        None, ge=0, lt=2**32, description="one board for every episode, or None (the reset's seed)"
    )
    act_timeout: float = Field(3, ge=0, description="seconds a turn, for submissions")
    agent_timeout: float = Field(60, ge=0, description="obsolete; only passed on to submissions")
    run_timeout: float = Field(9600, ge=0, description="seconds a game, for submissions")


class HaliteOptions(Settings):
    players: int = Field(4, description="1, 2 or 4")
    opponents: str | list[str] | dict[str, str] | None = Field(
        None,
        description="a built-in player for all seats but player_0, a list from which each episode "
        "draws one, or one for each named seat",
    )
    observation: Literal["planes", "choices", "plans"] = Field(
        "planes",
        description="planes over the board, features of each choice of each unit, or those with "
        "what farmer makes of them",
    )
    reward: Literal["bank", "net_worth", "rank"] = Field(
        "bank", description="change in bank, change in net worth, or final share of pairwise wins"
    )
    reward_scale: float = Field(1, gt=0, description="multiplies every reward")
    pay: dict[str, float] = Field({}, description="other values for terms of a unit's pay")
    safe_moves: bool = Field(
        False, description="cancel moves and spawns that would make a player's own ships collide"
    )

    @field_validator("players")
    @classmethod
    def _one_two_or_four(cls, players: int) -> int:
        if players not in (1, 2, 4):
            raise ValueError("the game is for 1, 2 or 4 players")
        return players

    @field_validator("pay")
    @classmethod
    def _takes_effect(cls, pay: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        if pay and info.data.get("reward") == "rank":
            raise ValueError(
                "under reward='rank' the units share their player's reward; leave it out"
            )
        pay_of(info.data.get("observation", "choices"), pay)
        return pay

    @field_validator("reward")
    @classmethod
    def _rank_needs_rivals(cls, reward: str, info: ValidationInfo) -> str:
        if reward == "rank" and info.data.get("players") == 1:
            raise ValueError("a lone player has no rank; use 'bank' or 'net_worth'")
        return reward
