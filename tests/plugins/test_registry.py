import argparse
import pickle

import pytest

import pecten
from tests.context.helpers import rows

EVAL = '@py_eval\ntype $run(code: String) -> i32\nrel out($run("6 * 7"))'


def loaded(program, arguments=(), **options):
    registry, parser = pecten.PluginRegistry(load_stdlib=True, **options), argparse.ArgumentParser()
    registry.setup_argument_parser(parser)
    registry.configure(*parser.parse_known_args(arguments))
    registry.load_into_ctx(ctx := pecten.Context())
    ctx.add_program(program)
    return ctx, registry


def test_py_eval_runs_only_when_switched_on():
    with pytest.raises(pecten.CompileError, match="--allow-py-eval"):
        loaded(EVAL)
    with pytest.raises(pecten.CompileError, match="py_eval"):
        pecten.Context().add_program(EVAL)
    assert rows(loaded(EVAL, ["--allow-py-eval"])[0], "out") == [(42,)]
    assert rows(loaded(EVAL, allow_py_eval=True)[0], "out") == [(42,)]


@pytest.mark.parametrize("attribute", ["@py_eval(true)", "@py_eval(allowed=true)"])
def test_a_program_cannot_switch_py_eval_on(attribute):
    with pytest.raises(pecten.CompileError):
        loaded(EVAL.replace("@py_eval", attribute))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [([], 3), (["-n", "5"], 5), (["--number", "-6"], -6), (["--other", "x", "--number=7"], 7)],
)
def test_cmd_arg_fills_a_relation(arguments, expected):
    program = '@cmd_arg("-n", long="--number", default=3) type n(i32)\n@cmd_arg("-s") type s(String)'
    ctx, registry = loaded(program, arguments)
    assert (rows(ctx, "n"), rows(ctx, "s")) == ([(expected,)], [])
    assert registry.unread_arguments() == (["--other", "x"] if "--other" in arguments else [])
    assert rows(pickle.loads(pickle.dumps(ctx)), "n") == [(expected,)]


def test_cmd_arg_keeps_text_as_text_and_refuses_a_bad_value():
    text = 'a") rel s("b\\'
    assert rows(loaded('@cmd_arg("-s") type s(String)', ["-s", text])[0], "s") == [(text,)]
    for arguments, message in [(["-n", "many"], "'many' is not a valid i32"), (["-n"], "expected one argument")]:
        with pytest.raises(pecten.CompileError, match=message):
            loaded('@cmd_arg("-n") type n(i32)', arguments)


def test_names_overwriting_and_removal(capsys):
    class Quiet(pecten.Plugin):
        def __init__(self): ...

    registry = pecten.PluginRegistry(load_stdlib=True, read_cmd_args=False)
    registry.load_plugin(Quiet())
    with pytest.warns(pecten.PectenWarning, match="already loaded"):
        registry.load_plugin(pecten.Plugin("Quiet"))
    assert isinstance(registry.plugins["Quiet"], Quiet)
    registry.load_plugin(other := pecten.Plugin("Quiet"), overwrite=True)
    registry.dump_loaded_plugins()
    assert registry.plugins["Quiet"] is other and "PyEvalPlugin, Quiet" in capsys.readouterr().out
    registry.remove_all_plugins()
    assert registry.loaded_plugins() == []


def test_entry_points_are_filtered_and_a_broken_one_is_reported(tmp_path, monkeypatch):
    (tmp_path / "tide_plugin.py").write_text("import pecten\nclass Tide(pecten.Plugin): pass\n")
    (info := tmp_path / "tide-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: tide\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[scallop.plugin]\ntide = tide_plugin:Tide\nwreck = tide_plugin:Wreck\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert pecten.PluginRegistry(load_from_entry_points=True, filter="tide".__eq__).loaded_plugins() == ["Tide"]
    with pytest.warns(pecten.PectenWarning, match="`wreck`"):
        assert "Tide" in pecten.PluginRegistry(load_from_entry_points=True).loaded_plugins()
