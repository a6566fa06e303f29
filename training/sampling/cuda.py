"""All that only CUDA can run. On any other device these do nothing."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch


def own_stream(device: torch.device) -> contextlib.AbstractContextManager[Any]:
    """This thread's work inside it does not queue behind the Learner's minibatches."""
    if device.type != "cuda":
        return contextlib.nullcontext()
    torch.cuda.set_device(device if device.index is not None else 0)
    return torch.cuda.stream(torch.cuda.Stream(device))


@contextlib.contextmanager
def finished(device: torch.device) -> Iterator[None]:
    """All streams are idle on entering and on leaving, so tensors may pass from one to another."""
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda device: None
    wait(device)
    yield
    wait(device)
