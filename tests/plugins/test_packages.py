"""The skeleton and the example plugin, each found through its own entry point."""

import pickle
import sys
import tomllib
from pathlib import Path

import pytest

import pecten
from pecten.cli import main
from tests.context.helpers import rows, tags

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin-meaning"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make a package's code and entry points visible, as an editable install does."""

    def installing(folder):
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        (info := tmp_path / "site" / "plugin-0.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: 0\n")
        [(group, entries)] = project["entry-points"].items()
        (info / "entry_points.txt").write_text(f"[{group}]\n" + "".join(f"{a} = {b}\n" for a, b in entries.items()))
        monkeypatch.syspath_prepend(info.parent)
        monkeypatch.syspath_prepend(folder / "src")

    return installing


def test_a_new_plugin_runs_as_its_readme_says(tmp_path, monkeypatch, install, capsys):
    assert main(["create-plugin", "sea-tools", "--directory", str(tmp_path)]) == 0
    install(tmp_path / "sea-tools")
    monkeypatch.chdir(tmp_path / "sea-tools")
    assert main(Path("README.md").read_text().splitlines()[-1].split()[1:]) == 0
    assert 'greeting: {("Welcome, world!")}' in capsys.readouterr().out


@pytest.mark.parametrize(("name", "message"), [("kept", "exists"), ("../up", "cannot name"), ("json", "already a")])
def test_create_plugin_overwrites_nothing(name, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("kept").mkdir()
    assert main(["create-plugin", name]) == 1 and message in capsys.readouterr().err
    assert [path.name for path in tmp_path.rglob("*")] == ["kept"]


SCALLOP_PLUGIN = """
import scallopy
from scallopy.attribute import ForeignAttributeProcessor


def guess(item, answer):
    declaration = item.relation_decl(0)
    asked, given = (binding.ty for binding in declaration.arg_bindings)

    @scallopy.foreign_predicate(declaration.name.name, input_arg_types=[asked], output_arg_types=[given], tag_type=None)
    def invoke(question):
        yield (given.parse_value(answer),)

    return invoke


class GuessPlugin(scallopy.Plugin):
    def load_into_ctx(self, ctx: scallopy.Context):
        ctx.register_foreign_attribute(ForeignAttributeProcessor("guess", guess))
"""


def test_a_plugin_for_scallop_runs_as_it_is(tmp_path, monkeypatch, install, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "scallopy", raising=False)
    Path("src").mkdir()
    Path("src/scallop_guess.py").write_text(SCALLOP_PLUGIN)
    entry = 'entry-points."scallop.plugin".guess = "scallop_guess:GuessPlugin"'
    Path("pyproject.toml").write_text(f'[project]\nname = "scallop-guess"\n{entry}')
    Path("p.scl").write_text('@guess("3.0") type legs(bound String, i32)\nrel out(n) = legs("stool", n)')
    install(tmp_path)
    with pytest.warns(pecten.PectenWarning, match="install_as_scallopy"):
        pecten.PluginRegistry(load_from_entry_points=True)
    assert main(["run", "p.scl"]) == 0
    assert capsys.readouterr().out == "out: {(3)}\n"


def example_context(install):
    install(EXAMPLE)
    registry = pecten.PluginRegistry(load_from_entry_points=True, filter="meaning".__eq__)
    registry.load_into_ctx(ctx := pecten.Context("topkproofs"))
    return ctx


def test_the_example_checks_declarations_before_it_loads_a_model(install):
    ctx = example_context(install)
    for text in ("@similar type alike(i32, String)", "@embed type $v(String) -> f32", "@classify(1) type t(String)"):
        with pytest.raises(pecten.CompileError, match="must"):
            ctx.add_program(text)


def test_the_example_routes_tickets_with_a_real_model(install):
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "config.json")
    except OSError:
        pytest.skip("the pretrained encoder cannot be downloaded")
    ctx = example_context(install)
    ctx.import_file(EXAMPLE / "tickets.scl")
    assert list(tags(ctx, "route")) == [(1, "accounts"), (2, "security"), (3, "depot"), (4, "depot")]
    [(cosine, pair)] = rows(ctx, "duplicate")
    assert pair == (3, 4)
    ctx.add_program("""
        @embed type $vector(String) -> Tensor
        rel close() = ticket(3, s), ticket(4, t), soft_eq<Tensor>($vector(s), $vector(t))
        rel labelled() = topic("What is this?", _)
        query close
        query labelled""")
    assert tags(ctx, "labelled")[()] == pytest.approx(1)
    assert tags(pickle.loads(pickle.dumps(ctx)), "close")[()] == pytest.approx((cosine + 1) / 2, abs=1e-5)
