"""Typed options, and the one-line messages that mistakes in them get."""

import contextlib
import difflib
import operator
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
import pydantic

M = TypeVar("M", bound=pydantic.BaseModel)

#: What pydantic says of a single value where it wants several.
_WANTS_SEVERAL = {"list_type", "tuple_type", "set_type", "frozen_set_type", "sequence_str"}

_brief = reprlib.Repr()
_brief.maxlevel = 2
_brief.maxstring = 80


class Options(pydantic.BaseModel):
    """Base class of every game's options."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, arbitrary_types_allowed=True, allow_inf_nan=False
    )
    #: Names that users may try and that are no options, each with what to do instead.
    remedies: ClassVar[Mapping[str, str]] = {}

    @pydantic.field_validator("*", mode="wrap")
    @classmethod
    def _one_as_a_list(cls, value: Any, check: pydantic.ValidatorFunctionWrapHandler) -> Any:
        """One value stands for a list of one. Text with a comma may be meant as several."""
        try:
            return check(value)
        except pydantic.ValidationError as error:
            is_one = np.isscalar(value) and not (isinstance(value, str) and "," in value)
            faults = (own for own in error.errors() if own["input"] is value)
            if is_one and any(
                own["type"] in _WANTS_SEVERAL or own.get("ctx") == {"class": "Sequence"}
                for own in faults
            ):
                return check([value.item() if isinstance(value, np.generic) else value])
            raise

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """A stored checkpoint lacks the options that were added since."""
        fields, stored = type(self).model_fields, state["__dict__"]
        values = {
            name: stored[name] if name in stored else field.get_default(call_default_factory=True)
            for name, field in fields.items()
        }
        super().__setstate__(state | {"__dict__": stored | values})

    @classmethod
    def upgraded(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Keyword arguments that an earlier release stored, as they give the same game today."""
        return dict(stored)

    def given(self) -> dict[str, Any]:
        """The options that were set, as keyword arguments."""
        return {name: value for name, value in self if name in self.model_fields_set}

    def resolved(self) -> dict[str, Any]:
        """Keyword arguments that give the same game whatever the defaults come to be."""
        return dict(self)


def short_repr(value: Any) -> str:
    """A user's value, quoted and short enough for one line."""
    return _brief.repr(value)


def printable(text: Any) -> str:
    """A user's text, with nothing that a terminal or a figure would act on."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def unknown(kind: str, name: Any, known: Iterable[str]) -> ValueError:
    """The error for a name that is not one of `known`. It names the nearest that is."""
    by_lower = {choice.lower(): choice for choice in known}
    nearest = difflib.get_close_matches(str(name).lower()[:100], by_lower, n=1, cutoff=0.5)
    guess = f"did you mean {by_lower[nearest[0]]!r}? " if nearest else ""
    choices = ", ".join(list(by_lower.values())[:30])
    return ValueError(f"unknown {kind} {short_repr(name)}; {guess}Choose from: {choices}")


def validate(model: type[M], values: Mapping[Any, Any], kind: str) -> M:
    """`values` as a `model`. `kind` says in messages what one of its keys is."""
    for name in values:
        if remedy := getattr(model, "remedies", {}).get(name):
            raise ValueError(f"there is no {kind} {name!r}; {remedy}")
        if name not in model.model_fields and model.model_config["extra"] == "forbid":
            raise unknown(kind, name, model.model_fields)
    try:
        return model.model_validate(values)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        name = first["loc"][0] if first["loc"] else ""
        cause = first["msg"].removeprefix("Value error, ")
        got = "" if first["type"] == "missing" else f" (got {short_repr(first['input'])})"
        raise ValueError(f"{kind} {name!r}: {cause[0].lower()}{cause[1:]}{got}") from None


def check_seed(seed: Any) -> int:
    """`seed` as a Python int that fits a generator's 64 bits."""
    with contextlib.suppress(TypeError):
        if not isinstance(seed, bool | np.bool_) and 0 <= operator.index(seed) < 2**64:
            return operator.index(seed)
    raise ValueError(f"seed must be an integer from 0 to 2**64 - 1, not {short_repr(seed)}")
