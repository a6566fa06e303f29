"""Keeping Ray's notices out of the terminal. Its own log files still get the workers' output."""

import contextlib
import logging
import sys
import warnings
from collections.abc import Iterator


@contextlib.contextmanager
def quiet_ray() -> Iterator[None]:
    """Errors still surface, as exceptions. Standard output stays free for results."""
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(sys.stderr):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)
