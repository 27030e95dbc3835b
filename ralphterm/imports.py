"""Spares start-up the parts of libraries that ralphterm has no use for."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec, module_from_spec
from types import ModuleType


@contextmanager
def only_parts_of(*packages: str) -> Iterator[None]:
    """Imports in this block skip the packages' `__init__`. A later import still gives the whole package."""
    # One that is listed as imported is not run, and its modules are still found.
    listed = {name: spec for name in packages if name not in sys.modules and (spec := find_spec(name))}
    sys.modules.update({name: module_from_spec(spec) for name, spec in listed.items()})
    try:
        yield
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] in listed]:
            del sys.modules[name]


def skip_pydantic_plugins() -> None:
    """`PYDANTIC_DISABLE_PLUGINS` would reach the agents, and still load all that looks for plugins."""
    loader = ModuleType("pydantic.plugin._loader")
    vars(loader)["get_plugins"] = tuple
    sys.modules.setdefault(loader.__name__, loader)
