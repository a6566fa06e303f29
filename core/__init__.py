"""What every folder stands on: the Game contract, bots, worlds, options and compiling."""

from covey.core import renames

renames.install()
