"""The modules that a user's file imports: its own neighbours, as they are on disk now."""

import contextlib
import contextvars
import importlib
import importlib.machinery
import pkgutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any


class Scope:
    """One job's imports, which no other job sees. Each of its objects is loaded only once."""

    def __init__(self) -> None:
        self.objects: dict[Any, Any] = {}
        self._path = sys.path.copy()
        self._modules: dict[str, Any] = {}

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """After this block, the caller has its own modules and `sys.path` back."""
        path, modules, token = sys.path.copy(), sys.modules.copy(), _scope.set(self)
        sys.path[:] = self._path
        sys.modules.update(self._modules)
        try:
            yield
        finally:
            _scope.reset(token)
            new = {k for k, v in sys.modules.copy().items() if "." not in k and modules.get(k) != v}
            self._modules = _unloaded(new)
            sys.modules.update({k: v for k, v in modules.items() if k not in sys.modules})
            self._path, sys.path[:] = sys.path.copy(), path


_scope = contextvars.ContextVar[Scope | None]("scope", default=None)


def once(key: Any, load: Callable[[], Any]) -> Any:
    """``load()``, or within a `Scope` what it gave before."""
    objects = scope.objects if (scope := _scope.get()) else {}
    if key not in objects:
        objects[key] = load()
    return objects[key]


@contextlib.contextmanager
def beside(file: Path) -> Iterator[None]:
    """As for a script, the file's neighbours can be imported; unlike there, none hides a library.

    They stay on the path after the block, for a function that imports one when it is called.
    """
    home = str(file.resolve().parent)
    importlib.invalidate_caches()
    names = {module.name for module in pkgutil.iter_modules([home])}
    others = [entry for entry in sys.path if str(Path(entry).resolve()) != home]
    rivals = (importlib.machinery.PathFinder.find_spec(name, others) for name in names)
    sys.path[:] = (
        [*others, home] if any(map(_is_library, filter(None, rivals))) else [home, *others]
    )
    _unloaded(names)
    # Python's cache of bytecode misses an edit that keeps a file's length, within one second.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = before


def _unloaded(packages: set[str]) -> dict[str, Any]:
    """Take those that are no libraries out of `sys.modules`, with their submodules."""
    specs = {name: getattr(sys.modules.get(name), "__spec__", None) for name in packages}
    own = {name for name, spec in specs.items() if spec and not _is_library(spec)} - {"__main__"}
    return {name: sys.modules.pop(name) for name in [*sys.modules] if name.split(".")[0] in own}


def _is_library(spec: importlib.machinery.ModuleSpec) -> bool:
    """Whether a module is Python's, sgdsim, or in a folder into which packages are installed."""
    if spec.name.split(".")[0] in {*sys.stdlib_module_names, "sgdsim"}:
        return True
    place = next(iter(spec.submodule_search_locations or ()), spec.origin)
    return place is None or any(Path(place).parent.glob("*.dist-info"))
