"""What runs in a submission's own processes.

It is imported there as a package of its own, once a game, so it uses relative imports and only a
few quick modules of the standard library. `host` and the protocols (`act`, `flatland`, `halite`)
run under the submission's interpreter, which may be as old as Python 3.8.
"""

TYPE_CHECKING = False  # importing typing would double the time to start
