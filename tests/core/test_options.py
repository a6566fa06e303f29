from collections.abc import Sequence

import numpy as np
import pytest
from pydantic import Field

from covey.core.options import Options, validate


class Several(Options):
    sizes: list[int] = Field([1], max_length=3)
    rates: tuple[float, ...] = ()
    names: Sequence[str] | None = None
    steps: Sequence[int] = ()
    marks: frozenset[str] = frozenset()
    either: str | list[str] = ""
    pair: tuple[int, int] = (0, 0)
    cells: list[list[int]] = []


def test_one_value_stands_for_a_list_of_one():
    given = {"sizes": np.int64(3), "rates": 0.5, "names": "ab", "steps": 2, "marks": "x"}
    assert validate(Several, given | {"either": "a"}, "option").given() == {
        "sizes": [3],
        "rates": (0.5,),
        "names": ["ab"],
        "steps": [2],
        "marks": {"x"},
        "either": "a",
    }


@pytest.mark.parametrize(
    "given", [{"sizes": "x"}, {"sizes": None}, {"names": "a,b"}, {"pair": 1}, {"cells": 1}]
)
def test_a_value_that_is_no_list_of_one_is_refused(given):
    with pytest.raises(ValueError, match=f"option '{next(iter(given))}'"):
        validate(Several, given, "option")
