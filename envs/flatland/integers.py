"""One integer type for kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np

#: numba compiles a helper again for each constant and each width of integer that it is given.
wide: Callable[[Any], int] = np.int64  # type: ignore[assignment]
