import importlib
import pickle
import pkgutil

import pytest

from covey.core.renames import MODULES, NAMES


@pytest.mark.parametrize("old", NAMES)
def test_a_pickle_finds_a_renamed_class(old):
    module, name = old.split(":")
    found = pickle.loads(f"ccovey.{module}\n{name}\n.".encode())
    assert found is pkgutil.resolve_name(f"covey.{NAMES[old]}")


def test_each_moved_module_has_the_names_of_its_new_place():
    for old, new in MODULES.items():
        before, now = (importlib.import_module(f"covey.{name}") for name in (old, new))
        assert before.__spec__.origin is None, f"{old} has a file again"
        name = next(name for name in vars(now) if name[0] != "_")
        assert getattr(before, name) is getattr(now, name)
