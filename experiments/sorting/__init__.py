"""Programs that call programs: a compiled Game from outside covey's registry."""

from covey.experiments.sorting.game import Sorting

__all__ = ["Sorting"]
