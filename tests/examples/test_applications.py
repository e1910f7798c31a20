import csv
import gzip
import importlib
import itertools
import random
import statistics

import pytest
import torch
from PIL import Image

import pecten
from examples import digits, training
from examples.clevr import scenes
from examples.clutrr import stories
from examples.hwf import formulas
from examples.mnist.train import TASKS
from examples.pacman.maze import Maze

SMALL = {
    "hwf": "--train 2000 --test 20 --epochs 1",
    "pathfinder": "--train 640 --test 20 --epochs 4",
    "pacman": "--episodes 60 --test 10",
    "mugen": "--train 640 --test 20 --epochs 3",
    "clevr": "--train 400 --test 40 --epochs 5",
    "vqar": "--train 48 --test 2 --epochs 5",
}


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """Without a download, the digits are scikit-learn's."""
    monkeypatch.setattr(digits, "MIRROR", f"{(tmp_path / 'mirror').as_uri()}/")
    monkeypatch.setattr(digits, "DOWNLOADS", tmp_path / "downloads")
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def script(name):
    return importlib.import_module(f"examples.{name}.train")


def assert_the_loss_falls(name, arguments, tmp_path):
    runs = script(name).main([*arguments, "--picture", str(tmp_path / "result.png")])
    assert runs
    for run in runs:
        part = len(run.losses) // 5
        assert statistics.mean(run.losses[-part:]) < 0.8 * statistics.mean(run.losses[:part])
    with Image.open(tmp_path / "result.png") as picture:
        assert len(picture.getcolors()) > 10


@pytest.fixture
def clutrr(tmp_path):
    """Stories about siblings and then a parent, in the format of a release."""
    chains = [
        [*siblings, last]
        for length in (1, 2, 3)
        for siblings in itertools.product(["brother", "sister"], repeat=length)
        for last in ("brother", "sister", "father", "mother")
    ]
    for part, chosen in {"train": chains[:24] * 40, "test": chains[23:]}.items():
        with gzip.open(tmp_path / f"{part}.csv.gz", "wt", newline="") as file:
            rows = csv.writer(file)
            rows.writerow(["story", "query", "target", "story_edges", "edge_types", "genders"])
            for chain in chosen:
                people = ["Ann", "Bo", "Cy", "Di", "Ed"][: len(chain) + 1]
                text = " ".join(f"[{b}] is the {r} of [{a}]." for r, a, b in zip(chain, people, people[1:]))
                edges, genders = list(itertools.pairwise(range(len(people)))), ",".join(f"{p}:male" for p in people)
                rows.writerow([text, (people[0], people[-1]), chain[-1], edges, chain, genders])
    return tmp_path


@pytest.mark.parametrize("name", SMALL)
def test_the_loss_falls(name, tmp_path):
    assert_the_loss_falls(name, SMALL[name].split(), tmp_path)


@pytest.mark.parametrize("task", TASKS)
def test_the_loss_falls_on_digits(task, tmp_path):
    assert_the_loss_falls("mnist", ["--task", task, "--epochs", "4"], tmp_path)


def test_the_loss_falls_on_story_graphs(clutrr, tmp_path):
    assert_the_loss_falls("clutrr", ["--clutrr", str(clutrr)], tmp_path)


def test_the_loss_falls_on_story_texts(clutrr, tmp_path):
    transformers = pytest.importorskip("transformers")
    try:
        transformers.AutoConfig.from_pretrained(importlib.import_module("examples.clutrr.text").ENCODER)
    except OSError:
        pytest.skip("the pretrained encoder cannot be downloaded")
    assert_the_loss_falls("clutrr", ["--clutrr", str(clutrr), "--text"], tmp_path)


def test_a_story_of_the_training_set_is_not_tested(clutrr):
    train, test = stories.load(clutrr)
    assert {len(story.graph) for story in train} == {2, 3}
    assert [len(story.graph) for story in test] == [4] * 32


def test_a_missing_or_damaged_release_is_named(clutrr):
    with pytest.raises(SystemExit, match="no stories in"):
        stories.load(clutrr / "elsewhere")
    (clutrr / "test.csv.gz").write_text("story")
    with pytest.raises(SystemExit, match=r"Cannot read .*test\.csv\.gz"):
        stories.load(clutrr)


def test_mazes_for_testing_never_appear_in_training():
    random.seed(0)
    train, test = ({frozenset(Maze(for_testing).enemies) for _ in range(1500)} for for_testing in (False, True))
    assert not train & test


def test_the_formula_program_agrees_with_python():
    random.seed(0)
    texts = ["".join(random.choice("+-*/" if i % 2 else "123456789") for i in range(7)) for _ in range(40)]
    symbols = torch.eye(14)[torch.tensor([[formulas.SYMBOLS.index(each) for each in text] for text in texts])]
    values, chances = script("hwf").evaluator(1, "top")(symbol=symbols, length=[[(7,)]] * len(texts))
    assert [values[best][0] for best in chances.argmax(1)] == pytest.approx([eval(text) for text in texts])


def test_the_question_interpreter_agrees_with_the_generator():
    random.seed(0)
    base = pecten.Context()
    base.import_file(scenes.__file__.replace("scenes.py", "clevr.scl"))
    for kind in scenes.KINDS * 10:
        answer = None
        while answer is None:
            things = scenes._things()
            question, answer = scenes._question(kind, things)
        ctx, numbered = base.clone(), list(enumerate(things))
        ctx.add_facts("question", [(question,)])
        ctx.add_facts("object", [(o,) for o, _ in numbered])
        ctx.add_facts("has", [(o, *each) for o, thing in numbered for each in thing.has.items()])
        for direction, (axis, sign) in scenes.DIRECTIONS.items():
            pairs = itertools.permutations(numbered, 2)
            ctx.add_facts(
                "stands",
                [(o, direction, p) for (o, a), (p, b) in pairs if sign * (a.centre[axis] - b.centre[axis]) > 0],
            )
        ctx.run()
        assert list(ctx.relation("answer")) == [(answer,)], question


def test_both_passes_of_the_logic_are_timed_and_the_network_is_not(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(training, "time", type("Clock", (), {"process_time": lambda: next(ticks)}))
    monkeypatch.setattr(training.Logic, "seconds", 0)
    logic = training.Logic(program="type a(i32)", input_mappings={"a": [1]}, output_relation="a", output_mapping=[1])
    guess = torch.zeros(1, 1, requires_grad=True).sigmoid()
    guess.register_hook(lambda _: [next(ticks) for _ in range(100)] and None)
    logic(a=guess).sum().backward()
    assert training.Logic.seconds == 2
