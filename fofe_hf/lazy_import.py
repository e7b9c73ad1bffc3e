"""Defers the import of torch and transformers until a program uses them."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType


def create_lazy_getattr(
    package: str, exports: Mapping[str, Collection[str]]
) -> Callable[[str], object]:
    """Return a module `__getattr__` that imports attributes and submodules on first access.

    Args:
        package: the name of the package that gets the function.
        exports: attribute names by the module that defines them, relative to `package`.
    """

    def get_attribute(name: str) -> object:
        for module, names in exports.items():
            if name in names:
                return getattr(import_module(f".{module}", package), name)
        if not name.startswith("_"):
            try:
                return import_module(f".{name}", package)
            except ModuleNotFoundError as error:
                if error.name != f"{package}.{name}":
                    raise
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return get_attribute


def _register() -> None:
    import_module(".registration", __package__).register()


class _RegistrationHook:
    """A meta path finder that registers the models once transformers has been imported.

    Registration imports the models, so it waits until no module of this package is partially
    initialized. The hook then removes itself.
    """

    def __init__(self) -> None:
        self.import_depth = 0

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "transformers" and not name.startswith(f"{__package__}."):
            return None
        finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(
            filter(None, (finder.find_spec(name, path, target) for finder in finders)), None
        )
        if spec is not None and spec.loader is not None:
            vars(spec.loader)["exec_module"] = self._wrap_execution(spec.loader.exec_module)
        return spec

    def _wrap_execution(
        self, execute: Callable[[ModuleType], None]
    ) -> Callable[[ModuleType], None]:
        def execute_and_register(module: ModuleType) -> None:
            self.import_depth += 1
            try:
                execute(module)
            finally:
                self.import_depth -= 1
            if not self.import_depth and sys.modules.get("transformers") and self in sys.meta_path:
                # A new list, since outer imports may be iterating over the current one.
                sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
                _register()

        return execute_and_register


def register_on_transformers_import() -> None:
    """Register the models now if transformers is loaded, and otherwise right after it loads."""
    if sys.modules.get("transformers"):
        _register()
    else:
        sys.meta_path.insert(0, _RegistrationHook())
