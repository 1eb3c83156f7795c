"""A hash of the rule and backend code that a run takes from outside neurosim."""

import hashlib
import inspect
import sys
from pathlib import Path
from types import ModuleType

from neurosim.backends.compiler.linking import collect_dependencies
from neurosim.backends.spec import Backend
from neurosim.rules import Rule
from neurosim.rules.base import Loss


def compute_plugin_fingerprint(rule: Rule, loss: Loss | None, backend: Backend) -> str | None:
    """Returns a hash of the code of `rule` and `backend`, or "" if both are built in.

    It covers the step kernel as loaded, and the source of each plugin module and of the modules
    that it imports. None means that a plugin has no source file, as in a notebook.
    """
    classes = (type(rule), backend.kind.processor, backend.kind.device)
    module_names = [cls.__module__ for cls in classes if cls and not _is_built_in(cls.__module__)]
    if not module_names:
        return ""
    if not all(name in sys.modules and _hash_source(sys.modules[name]) for name in module_names):
        return None
    modules = [sys.modules[name] for name in module_names]
    for module in modules:  # grows during the loop
        for value in list(vars(module).values()):
            imported = inspect.getmodule(value)
            if imported and imported not in modules and _is_plugin_dependency(imported, modules):
                modules.append(imported)
    hashes: list[object] = [_hash_source(module) for module in modules]
    hashes += (cls and cls.__qualname__ for cls in classes)
    hashes.append(collect_dependencies(rule.step(loss or "squared")).fingerprint)
    return hashlib.sha256(repr(hashes).encode()).hexdigest()


def _is_built_in(module_name: str) -> bool:
    return module_name.partition(".")[0] in ("neurosim", *sys.stdlib_module_names)


def _is_plugin_dependency(module: ModuleType, plugin_modules: list[ModuleType]) -> bool:
    """Returns whether `module` is in a plugin's own package, or is not an installed library."""
    packages = {plugin.__name__.partition(".")[0] for plugin in plugin_modules}
    is_installed = "site-packages" in Path(getattr(module, "__file__", None) or "").parts
    is_in_package = module.__name__.partition(".")[0] in packages
    return not _is_built_in(module.__name__) and (is_in_package or not is_installed)


def _hash_source(module: ModuleType) -> str | None:
    path = Path(getattr(module, "__file__", None) or "")
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
