"""Pecten under scallopy's name."""

import importlib
import importlib.util
import sys
import types

import pytest

import pecten


@pytest.fixture(autouse=True)
def not_installed(monkeypatch):
    """Commands in other tests install the alias, which lasts as long as the process."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "scallopy"]:
        monkeypatch.delitem(sys.modules, name)


def test_every_submodule_has_its_names():
    pecten.install_as_scallopy()
    scallopy = importlib.import_module("scallopy")
    pecten.install_as_scallopy()
    assert sys.modules["scallopy"] is scallopy and importlib.util.find_spec("scallopy.context")
    for name in [name for name in sys.modules if name.startswith("scallopy")]:
        names = {}
        exec(f"from {name} import *", names)
        assert len(names) > 1
    assert scallopy.context.ScallopContext is scallopy.Context is pecten.Context
    assert scallopy.forward.ScallopForwardFunction is pecten.Module
    assert scallopy.io.CSVFileOptions is pecten.io.CSVFileOptions
    assert not hasattr(scallopy, "nothing")
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("scallopy.nothing")


def test_it_does_not_replace_a_scallopy_that_is_in_use(monkeypatch):
    monkeypatch.setitem(sys.modules, "scallopy", types.ModuleType("scallopy"))
    with pytest.raises(pecten.DataError, match="already imported"):
        pecten.install_as_scallopy()
