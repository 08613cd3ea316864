"""Rules for the source as a whole, which import-linter cannot check."""

import ast
import graphlib
from pathlib import Path

import bayesreg

PACKAGE = Path(bayesreg.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_bytes()
    )
    for path in PACKAGE.rglob("*.py")
}


def imported_by(tree):
    """Wherever the import stands: at the top, in a function, or under TYPE_CHECKING."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "Imports are absolute."
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in MODULES else node.module


def test_no_modules_import_each_other_in_a_circle():
    """import-linter compares siblings, so it misses a circle through a folder's own ``__init__``."""
    graph = {name: MODULES.keys() & imported_by(tree) for name, tree in MODULES.items()}
    assert "bayesreg.model" in graph["bayesreg"]
    graphlib.TopologicalSorter(graph).prepare()  # Its error lists the circle.


def test_no_two_classes_share_a_name():
    homes = {}
    for module, tree in MODULES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes.setdefault(node.name, []).append(module)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}
