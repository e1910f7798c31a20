import csv
import gzip
import importlib
import itertools
import random
import re
import statistics
from collections import defaultdict

import pytest
import torch
from PIL import Image

import pecten
from examples import digits, training
from examples.clevr import scenes
from examples.clutrr import stories, text
from examples.hwf import formulas
from examples.mnist.train import TASKS
from examples.mugen import clips
from examples.pacman.maze import Maze
from examples.sudoku import boards
from examples.terrain import maps

SMALL = {
    "hwf": "--train 2000 --test 20 --epochs 1",
    "pathfinder": "--train 640 --test 20 --epochs 4",
    "pacman": "--train 60 --test 10",
    "mugen": "--train 640 --test 20 --epochs 3",
    "clevr": "--train 640 --test 40 --epochs 5",
    "vqar": "--train 48 --test 2 --epochs 5",
    "terrain": "--train 320 --test 4 --epochs 3",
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
    assert_is_drawn(tmp_path / "result.png")


def assert_is_drawn(path):
    with Image.open(path) as picture:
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
            rows.writerow(["story", "query_edge", "target", "story_edges", "edge_types", "genders"])
            for chain in chosen:
                people = ["Ann", "Bo", "Cy", "Di", "Ed"][: len(chain) + 1]
                story = " ".join(f"[{b}] is the {r} of [{a}]." for r, a, b in zip(chain, people, people[1:]))
                edges, genders = list(itertools.pairwise(range(len(people)))), ",".join(f"{p}:male" for p in people)
                rows.writerow([story, (0, len(chain)), chain[-1], edges, chain, genders])
    return tmp_path


@pytest.mark.parametrize("name", SMALL)
def test_the_loss_falls(name, tmp_path):
    assert_the_loss_falls(name, [*SMALL[name].split(), "--validation", "4"], tmp_path)


@pytest.mark.parametrize("task", TASKS)
def test_the_loss_falls_on_digits(task, tmp_path):
    assert_the_loss_falls("mnist", ["--task", task, "--epochs", "4"], tmp_path)


def test_digits_come_apart_on_sudoku_boards(tmp_path, capsys):
    """They do so well before the loss falls. A fresh network reads about a fifth rightly, under the best renaming."""
    with pytest.warns(pecten.PectenWarning, match="estimates"):
        script("sudoku").main(["--train", "4", "--epochs", "40", "--picture", str(tmp_path / "result.png")])
    assert float(re.search(r"([\d.]+)% of \d+ test digits", capsys.readouterr().out)[1]) > 40
    assert_is_drawn(tmp_path / "result.png")


def test_the_loss_falls_on_story_graphs(clutrr, tmp_path):
    assert_the_loss_falls("clutrr", ["--clutrr", str(clutrr)], tmp_path)


def test_the_loss_falls_on_story_texts(clutrr, tmp_path, monkeypatch):
    """A random vector for each sentence stands in for the encoder, which needs a download."""
    states = defaultdict(lambda: torch.randn(1152))

    def encode(given):
        return {story: torch.stack([states[each.sentence] for each in story.mentions]) for story in given}

    monkeypatch.setattr(text, "encode", encode)
    assert_the_loss_falls("clutrr", ["--clutrr", str(clutrr), "--text", "--epochs", "2"], tmp_path)


def test_the_encoder_tells_sentences_and_directions_apart(clutrr):
    transformers = pytest.importorskip("transformers")
    try:
        transformers.AutoConfig.from_pretrained(text.ENCODER)
    except OSError:
        pytest.skip("the pretrained encoder cannot be downloaded")
    states = torch.cat(list(text.encode(stories.read(clutrr / "test.csv.gz")).values()))
    assert states.unique(dim=0).shape == (4 * 2, 3 * 384)


def test_no_graph_is_in_two_splits(clutrr):
    train, validation = stories.for_training(clutrr)
    test = stories.for_testing(clutrr, train + validation)
    assert {len(story.graph) for story in train} == {2, 3}
    assert {len(story.graph) for story in validation} == {3}
    assert not {story.graph for story in train} & {story.graph for story in validation}
    assert [len(story.graph) for story in test] == [4] * 32


def test_other_names_do_not_make_a_story_new(clutrr):
    rows = gzip.decompress((clutrr / "test.csv.gz").read_bytes()).decode()
    (clutrr / "test.csv").write_text(rows.replace("Ann", "Flo"), newline="")
    train, validation = stories.for_training(clutrr)
    assert len(stories.read(clutrr / "test.csv")) == 33
    assert len(stories.for_testing(clutrr, train + validation)) == 32


HEADER = "story,query_edge,target,story_edges,edge_types,genders\n"
ROW = """[Bo] is [Ann]'s son.,"(0, 1)",son,"[(0, 1)]",['son'],"Ann:female,Bo:male"\n"""


@pytest.mark.parametrize("rows", [HEADER + ROW, f"\ufeff{HEADER},,,,,\n\n{ROW}".replace("\n", "\r\n")])
def test_a_plain_csv_file_is_read(rows, tmp_path):
    (tmp_path / "test.csv").write_text(rows, "utf-8", newline="")
    mentions = (("{0} is {1}'s son.", 1, 0), ("{1} is {0}'s son.", 0, 1))
    assert stories.read(tmp_path / "test.csv") == [(((0, 0, 1),), mentions, (0, 1), 0)]


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ((HEADER + ROW).replace(",", ";"), "no column `story`"),
        (HEADER + ROW + ROW.replace(",son,", ",cousin,"), "line 3 of .* 'cousin' is not one of"),
        (HEADER + ROW.replace("[(0, 1)]", "[(0, 1), (1, 2)]"), "2 edges but 1 kinships"),
        (HEADER + ROW.split(",son,")[0], "line 2 of .* `target` is empty"),
        (HEADER + ROW[:-5], "unexpected end of data"),
    ],
)
def test_a_damaged_file_is_refused(rows, complaint, tmp_path):
    (tmp_path / "test.csv").write_text(rows)
    with pytest.raises(SystemExit, match=complaint):
        stories.read(tmp_path / "test.csv")


def test_a_missing_or_damaged_release_is_named(clutrr):
    with pytest.raises(SystemExit, match="no stories in"):
        stories.for_training(clutrr / "elsewhere")
    (clutrr / "train.csv.gz").write_text("story")
    with pytest.raises(SystemExit, match=r"Cannot read .*train\.csv\.gz"):
        stories.for_training(clutrr)


def test_free_text_is_refused_before_training(clutrr, capsys):
    (clutrr / "more_test.csv").write_text(HEADER + ROW.replace("son.", "son. He is six."))
    with pytest.raises(SystemExit):
        script("clutrr").main(["--clutrr", str(clutrr), "--text"])
    printed = capsys.readouterr()
    assert "needs a release with templated text" in printed.err
    assert not printed.out


@pytest.mark.parametrize(
    "items",
    [
        lambda split: {frozenset(Maze(split).enemies) for _ in range(1500)},
        lambda split: set(clips.generate(300, split).sequences.tolist()),
    ],
    ids=["mazes", "sequences of actions"],
)
def test_where_items_are_few_each_belongs_to_one_split(items):
    random.seed(0)
    for one, other in itertools.combinations(map(items, training.SPLITS), 2):
        assert not one & other


def test_tuning_draws_no_test_item_and_trains_as_the_final_run_does():
    def draw(*arguments):
        asked = []

        def generate(count, split):
            asked.append(split)
            return {*torch.rand(count).tolist(), random.random()}

        options = training.parser("", train=5, validation=3, test=2).parse_args(arguments)
        return *training.splits(options, generate), torch.rand(1).item(), asked

    train, validation, test, weight, _ = draw()
    assert len(train | validation | test) == 6 + 4 + 3
    assert draw("--tune") == (train, validation, validation, weight, ["train", "validation"])
    assert draw("--train", "9")[2] == test
    assert not draw("--seed", "1")[0] & (train | validation | test)


def test_digits_for_validation_come_from_the_training_set():
    (_, sets), (_, train, test) = digits.by_split(None), digits.load(None)
    assert torch.equal(torch.cat([sets["train"].images, sets["validation"].images]), train.images)
    assert len(sets["validation"].labels) == 119
    assert torch.equal(sets["test"].images, test.images)


def test_the_formula_program_agrees_with_python():
    random.seed(0)
    texts = ["".join(random.choice("+-*/" if i % 2 else "123456789") for i in range(7)) for _ in range(40)]
    symbols = torch.eye(14)[torch.tensor([[formulas.SYMBOLS.index(each) for each in text] for text in texts])]
    values, chances = script("hwf").evaluator(retain_k=1, sample_dim=1)(symbol=symbols, length=[[(7,)]] * len(texts))
    assert [values[best][0] for best in chances.argmax(1)] == pytest.approx([eval(text) for text in texts])


def test_the_sudoku_program_accepts_the_generated_boards_and_no_changed_one():
    torch.manual_seed(0)
    base, labels = pecten.Context(), torch.arange(30) % 10
    base.import_file(boards.__file__.replace("boards.py", "sudoku.scl"))

    def is_valid(board):
        ctx = base.clone()
        ctx.add_facts("digit", [(r, c, value) for r, row in enumerate(board.tolist()) for c, value in enumerate(row)])
        ctx.run()
        return bool(list(ctx.relation("valid")))

    for board in labels[boards.generate(5, digits.Digits(None, labels))]:
        assert is_valid(board)
        assert not is_valid(board[[3, 1, 2, 0, 4, 5, 6, 7, 8]][:, [0, 1, 5, 3, 4, 2, 6, 7, 8]])  # Only boxes clash.
        assert not is_valid(board[[0, 1, 2] * 3])  # Only columns do.
        assert not is_valid(board[:, [0, 1, 2] * 3])  # Only rows do.


def test_the_terrain_program_agrees_with_dijkstra_and_sums_all_walks():
    torch.manual_seed(0)
    _, paths, costs = maps.generate(5)
    walker = script("terrain").walker
    assert torch.equal(walker("difftropical")(ground=costs), (paths * costs).sum((1, 2)))
    weights, places = (-1 - costs.double()).exp(), torch.cartesian_prod(torch.arange(12.0), torch.arange(12.0))
    steps = weights.view(5, 1, 144) * (torch.cdist(places, places, p=1) == 1)
    walks = weights[:, 0, 0] * torch.linalg.inv(torch.eye(144) - steps)[:, 0, -1]
    assert torch.allclose(walker("diffaddmultprob", log_prob=True)(ground=weights), walks.log())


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
