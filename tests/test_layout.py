"""What keeps the source readable."""

import ast
import inspect
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import pecten
import pecten.counting
import pecten.rules

PACKAGE = Path(pecten.__file__).parent
TREES = {
    ".".join(("pecten", *path.relative_to(PACKAGE).with_suffix("").parts)).removesuffix(".__init__"): ast.parse(
        path.read_text("utf-8")
    )
    for path in PACKAGE.rglob("*.py")
}


def test_a_class_name_has_one_meaning():
    classes = [node for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)]
    counts = Counter(node.name.lstrip("_") for node in classes)
    assert [name for name, count in counts.items() if count > 1] == []


def imported_by(node):
    """The modules that this code may import when it runs, within functions too."""
    if isinstance(node, ast.ImportFrom) and node.module in TREES:
        names = [f"{node.module}.{alias.name}" for alias in node.names]
        return {name if name in TREES else node.module for name in names}
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return set()
    return set().union(*map(imported_by, ast.iter_child_nodes(node)))


def test_no_package_has_a_circle_of_imports():
    def within_package(module):
        return {each for each in imported_by(TREES[module]) if each.split(".")[:2] == module.split(".")[:2]}

    order = TopologicalSorter({module: within_package(module) for module in TREES}).static_order()
    assert len(list(order)) == len(TREES)


@pytest.mark.parametrize("module", [pecten, pecten.counting, pecten.rules])
def test_help_describes_every_public_name(module):
    public = {name: getattr(module, name) for name in getattr(module, "__all__", dir(module)) if name[0] != "_"}
    for name, each in list(public.items()):
        members = inspect.getmembers(each) if inspect.isclass(each) else ()
        public |= {f"{name}.{key}": getattr(member, "fget", member) for key, member in members if key[0] != "_"}
    ours = {name: each for name, each in public.items() if inspect.isclass(each) or inspect.isfunction(each)}
    ours = {name: each for name, each in ours.items() if each.__module__.startswith("pecten")}
    assert len(ours) > 10
    assert [name for name, each in ours.items() if not inspect.getdoc(each)] == []
