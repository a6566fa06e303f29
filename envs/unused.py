"""Options that the others leave without effect: refused from a user, dropped from stored ones."""

import contextlib
import contextvars
import logging
from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeVar

from covey.core.options import Options, validate

M = TypeVar("M", bound=Options)

_stored = contextvars.ContextVar("stored", default=False)


class DependentOptions(Options):
    """Options of which some count only under certain values of the others."""

    def conditions(self) -> dict[str, str]:
        """For each option that has no effect now, what it needs in order to have one."""
        return {}

    def usual(self, name: str) -> Any:
        """What an option is when it is left out. To give that asks for nothing."""
        return type(self).model_fields[name].default

    def unused(self) -> dict[str, str]:
        """The options that ask for something in vain, each with the cause and the remedy."""
        return {
            name: f"has no effect without {needed}; leave it out, or set that"
            for name, needed in self.conditions().items()
            if name in self.model_fields_set and getattr(self, name) != self.usual(name)
        }

    def in_use(self) -> Self:
        """The same without what is unused."""
        unused = self.unused()
        return self.model_validate({k: v for k, v in self.given().items() if k not in unused})


@contextlib.contextmanager
def stored_options() -> Iterator[None]:
    """Within it, options may come from an earlier release, which took unused ones."""
    token = _stored.set(True)
    try:
        yield
    finally:
        _stored.reset(token)


def is_stored() -> bool:
    """Whether this is within `stored_options`."""
    return _stored.get()


def validate_used(model: type[M], values: Mapping[Any, Any], kind: str) -> M:
    """`validate`, and then refuse an option that has no effect."""
    options = validate(model, values, kind)
    if not isinstance(options, DependentOptions) or not (unused := options.unused()):
        return options
    for name, cause in unused.items():
        if not _stored.get():
            raise ValueError(f"{kind} {name!r}: {cause}")
        logging.getLogger(__name__).warning("%s %r: %s", kind, name, cause)
    return options.in_use()
