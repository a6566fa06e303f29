"""Where RLlib itself is no yardstick, since its own results changed between 2.55 and 2.61."""

import numpy as np
import pytest
from ray.rllib.utils.postprocessing.value_predictions import compute_value_targets

#: Its earlier targets took the value before a termination as 0. The first here must be 2.
HAS_OLD_TARGETS = compute_value_targets(*np.float32([[0, 2], [0, 0], [0, 1], [0, 0]]), 1, 0)[0] != 2
needs_todays_targets = pytest.mark.skipif(HAS_OLD_TARGETS, reason="this RLlib's own GAE is wrong")
