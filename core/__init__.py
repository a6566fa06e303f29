"""What every folder stands on: the Game contract, bots, worlds, options and compiling."""

from covey.core import numpy_pickles, renames

renames.install()
numpy_pickles.install()
