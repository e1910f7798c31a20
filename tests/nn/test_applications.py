"""The tasks of the Scallop paper, written in the style of scallopy's users, against brute force."""

import itertools
import math
from collections import defaultdict

import pytest
import torch

import pecten as scallopy
from tests.context.helpers import same

ALL = 1000


def scores(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64, requires_grad=True)


def check(actual, expected, logits):
    mix = scores(*expected.shape, seed=9).detach()
    same(actual, expected)
    same(*(torch.autograd.grad((each * mix).sum(), logits, retain_graph=True)[0] for each in (actual, expected)))


def over_choices(distributions, answers):
    """{answer: probability} when one value is drawn from each distribution."""
    found = defaultdict(lambda: torch.zeros((), dtype=torch.float64))
    for choice in itertools.product(*(range(len(each)) for each in distributions)):
        for answer in answers(choice):
            found[answer] = found[answer] + math.prod(each[i] for each, i in zip(distributions, choice))
    return found


def coins(probabilities):
    return [(1 - p, p) for p in probabilities]


@pytest.mark.parametrize("provenance", ["difftopkproofs", "difftopbottomkclauses", "diffexact"])
def test_counting_digits(provenance):
    ctx = scallopy.ScallopContext(provenance=provenance, k=ALL)
    ctx.add_relation("digit", ("usize", "i8"), input_mapping=[(i, d) for i in range(3) for d in (3, 4)])
    ctx.add_rule("how_many(n) :- n = count(o: digit(o, 3) \\/ digit(o, 4))")
    ctx.add_rule("first_is_other() :- ~digit(0, 3), ~digit(0, 4)")
    forward = ctx.forward_function(
        output_mappings={"how_many": list(range(4)), "first_is_other": ()}, dispatch="single"
    )
    p = (logits := scores(1, 6)).sigmoid()
    out, counts = forward(digit=p), over_choices(coins(p[0]), lambda on: [sum(map(max, on[::2], on[1::2]))])
    check(out["how_many"][0], torch.stack([counts[n] for n in range(4)]), logits)
    check(out["first_is_other"], (1 - p[:, 0]) * (1 - p[:, 1]), logits)


FORMULAS = """
type symbol(usize, String), length(usize)
rel digit = {"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"}
rel tight = {"*", "/"}
rel loose = {"+", "-"}

type leaf(id: u64, text: String, begin: usize, end: usize)
type term(id: u64, op: String, left: u64, right: u64, begin: usize, end: usize)
type expr(id: u64, op: String, left: u64, right: u64, begin: usize, end: usize)
rel leaf($hash(x, d), d, x, x + 1) = symbol(x, d), digit(d), length(n), x < n
rel term(id, s, 0, 0, b, e) = leaf(id, s, b, e)
rel term($hash(x, s, l, r), s, l, r, b, e) = symbol(x, s), tight(s), term(l, _, _, _, b, x), leaf(r, _, x + 1, e)
rel expr(id, s, l, r, b, e) = term(id, s, l, r, b, e)
rel expr($hash(x, s, l, r), s, l, r, b, e) = symbol(x, s), loose(s), expr(l, _, _, _, b, x), term(r, _, _, _, x + 1, e)

@demand("bf")
rel value(x, s as f64) = leaf(x, s, _, _)
rel value(x, a + b) = expr(x, "+", l, r, _, _), value(l, a), value(r, b)
rel value(x, a - b) = expr(x, "-", l, r, _, _), value(l, a), value(r, b)
rel value(x, a * b) = term(x, "*", l, r, _, _), value(l, a), value(r, b)
rel value(x, a / b) = term(x, "/", l, r, _, _), value(l, a), value(r, b), b != 0.0
rel result(y) = expr(x, _, _, _, 0, n), length(n), value(x, y)
query result
"""


def test_handwritten_formulas():
    ctx = scallopy.ScallopContext("difftopkproofs", k=ALL)
    ctx.add_program(FORMULAS)
    ctx.set_non_probabilistic("length")
    evaluate = ctx.forward_function("result", jit=False, recompile=False, retain_graph=True)
    drawn = [["12+", "*-", "04", "/+7", "03"], ["5-", "/", "02"], ["+"]]
    p = (logits := scores(3, 5, 14)).softmax(2)
    facts = [
        [(p[b, x, i], (x, s)) for x, slot in enumerate(row) for i, s in enumerate(slot)] for b, row in enumerate(drawn)
    ]
    groups = [[[i for i, (_, (at, _)) in enumerate(row) if at == x] for x in range(5)] for row in facts]
    mapping, out = evaluate(symbol=facts, length=[[(len(row),)] for row in drawn], disjunctions={"symbol": groups})

    def value(row, choice):
        text = "".join(slot[i] for slot, i in zip(row, choice))
        fine = text[::2].isdigit() and not any(map(str.isdigit, text[1::2])) and "/0" not in text
        return [(float(eval(text)),)] if fine else []

    expected = [
        over_choices([p[b, x, : len(slot)] for x, slot in enumerate(row)], lambda choice, row=row: value(row, choice))
        for b, row in enumerate(drawn)
    ]
    assert mapping == sorted(set().union(*expected))
    check(out, torch.stack([torch.stack([each[row] for row in mapping]) for each in expected]), logits)


MAZE = """
type Action = UP | RIGHT | DOWN | LEFT
type cell(x: usize, y: usize), actor(x: usize, y: usize), goal(x: usize, y: usize), enemy(x: usize, y: usize)
rel safe(x, y) = cell(x, y), not enemy(x, y)
rel edge(x, y, x, yp, UP) = safe(x, y), safe(x, yp), yp == y + 1
rel edge(x, y, xp, y, RIGHT) = safe(x, y), safe(xp, y), xp == x + 1
rel edge(x, y, x, yp, DOWN) = safe(x, y), safe(x, yp), yp == y - 1, y > 0
rel edge(x, y, xp, y, LEFT) = safe(x, y), safe(xp, y), xp == x - 1, x > 0
rel next_position(xp, yp, a) = actor(x, y), edge(x, y, xp, yp, a)
rel path(x, y, x, y) = next_position(x, y, _)
rel path(x1, y1, x3, y3) = path(x1, y1, x2, y2), edge(x2, y2, x3, y3, _)
rel next_action(a) = next_position(x, y, a), goal(gx, gy), path(x, y, gx, gy)
rel too_many_goals() = n := count(x, y: goal(x, y)), n > 1
rel too_many_enemies() = n := count(x, y: enemy(x, y)), n > 5
rel violation() = too_many_goals() or too_many_enemies()
"""


def maze(side, provenance="difftopkproofs", kept=(3, 3, 7)):
    cells = list(itertools.product(range(side), repeat=2))
    return scallopy.Module(
        program=MAZE,
        provenance=provenance,
        k=1,
        facts={"cell": [(torch.tensor(0.95, requires_grad=False), cell) for cell in cells]},
        input_mappings={"actor": cells, "goal": cells, "enemy": cells},
        retain_topk=dict(zip(("actor", "goal", "enemy"), kept)),
        output_mappings={"next_action": list(range(4)), "violation": ()},
    )


def test_the_maze_prefers_the_short_safe_way():
    actor, goal, enemy = torch.full((3, 2, 9), 0.01).unbind()
    actor[:, 0], goal[:, 8], enemy[0, 1], enemy[1, 3] = 0.9, 0.9, 0.99, 0.99
    enemy.requires_grad_()
    out = maze(3, kept=(1, 2, 1))(actor=actor, goal=goal, enemy=enemy)
    best = 0.81 * 0.95**5
    same(out["next_action"], [[0.01 * best, best, 0, 0], [best, 0.01 * best, 0, 0]])
    same(out["violation"], [0.009, 0.009])
    out["next_action"][0, 0].backward()
    same(enemy.grad[0], -best * torch.eye(9)[1])


KINSHIP = """
const FATHER = 0, SON = 1, GRANDFATHER = 2
type question(sub: String, obj: String), context(rela: usize, sub: String, obj: String)
type transitive(usize, usize, usize)
rel derive(r, s, o) = context(r, s, o)
rel derive(r3, x, z) = transitive(r1, r2, r3), derive(r1, x, y), derive(r2, y, z), x != z
rel answer(r) = question(s, o), derive(r, s, o)
rel violation(!ok) = ok := forall(a, b: context(FATHER, a, b) => context(SON, b, a))
"""


@pytest.mark.parametrize("provenance", ["difftopkproofs", "difftopbottomkclauses"])
def test_kinship_with_a_learnt_table_and_a_constraint(provenance):
    ctx = scallopy.Context(provenance=provenance, train_k=ALL, test_k=ALL)
    ctx.add_program(KINSHIP)
    ctx.set_non_probabilistic(["question"])
    reason = ctx.forward_function(output_mappings={"answer": list(range(3)), "violation": True})
    logits = scores(4, 3)
    p, table = logits[:3].softmax(1), logits[3].sigmoid()
    pairs, rules = [("Ann", "Bo"), ("Bo", "Cy"), ("Bo", "Ann")], [(0, 0, 2), (0, 1, 1), (1, 0, 0)]
    out = reason(
        question=[[("Ann", "Cy")], [("Ann", "Cy")]],
        context=[[(p[i, r], (r, *pair)) for i, pair in enumerate(pairs) for r in range(3)], []],
        transitive=[list(zip(table, rules))] * 2,
        disjunctions={"context": [[list(range(3 * i, 3 * i + 3)) for i in range(3)], []]},
    )

    def answers(choice):
        known, size = {(r, *pair) for r, pair in zip(choice, pairs)}, 0
        while size < (size := len(known)):
            for (r1, x, y), (r2, w, z), (rule, on) in itertools.product(set(known), set(known), zip(rules, choice[3:])):
                known |= {(rule[2], x, z)} if on and y == w and x != z and rule[:2] == (r1, r2) else set()
        broken = any(r == 0 and (1, b, a) not in zip(choice, *zip(*pairs)) for r, (a, b) in zip(choice, pairs))
        return [r for r, *pair in known if pair == ["Ann", "Cy"]] + ["broken"] * broken

    expected = over_choices([*p, *coins(table)], answers)
    check(out["answer"][0], torch.stack([expected[r] for r in range(3)]), logits)
    check(out["violation"][0], expected["broken"], logits)
    assert not out["answer"][1].any() and out["violation"][1] == 0


SCENES = """
type Objects = Scene() | Filter(Objects, String) | Beside(Objects)
type Question = Count(Objects) | Exists(Objects)
type root(Question), obj(usize), color(usize, String), beside(usize, usize)
rel picks(e, o) = case e is Scene(), obj(o)
rel picks(e, o) = case e is Filter(f, c), picks(f, o), color(o, c)
rel picks(e, o) = case e is Beside(f), picks(f, p), beside(p, o)
rel number(e, n) = n := count(o: picks(f, o) where e, f: case e is Count(f))
rel truth(e, b) = b := exists(o: picks(f, o) where e, f: case e is Exists(f))
rel num_result(n as String) = root(e), number(e, n)
rel yn_result(b as String) = root(e), truth(e, b)
"""


def test_questions_about_scenes_with_a_relation_for_each_sample():
    ctx = scallopy.Context("difftopkproofs", k=ALL)
    ctx.add_program(SCENES)
    ctx.set_non_probabilistic(["root", "obj", "beside"])
    p = (logits := scores(3, 2)).softmax(1)
    colors = [(p[o, c], (o, name)) for o in range(3) for c, name in enumerate(["red", "blue"])]
    mapping, out = ctx.forward_function(dispatch="serial")(
        output_relations=["num_result", "yn_result"],
        root=[[('Count(Filter(Scene(), "red"))',)], [('Exists(Filter(Beside(Filter(Scene(), "red")), "blue"))',)]],
        obj=[[(o,) for o in range(3)]] * 2,
        color=[colors] * 2,
        beside=[[(0, 1), (1, 2)]] * 2,
        disjunctions={"color": [[[0, 1], [2, 3], [4, 5]]] * 2},
    )
    counts = over_choices(p, lambda choice: [str(choice.count(0))])
    found = over_choices(p, lambda choice: [str((0, 1) in itertools.pairwise(choice)).lower()])
    assert [text for (text,) in mapping] == ["0", "1", "2", "3", "false", "true"]
    check(out, torch.stack([torch.stack([each[text] for (text,) in mapping]) for each in (counts, found)]), logits)


def test_pathfinder():
    dashes = [(0, 1), (1, 3), (0, 2), (2, 3)]
    ctx = scallopy.Context(provenance="difftopkproofs", k=ALL)
    ctx.add_relation("dot", "i8", input_mapping=[0, 3])
    ctx.add_relation("dash", ("i8", "i8"), input_mapping=dashes)
    ctx.add_rule("edge(x, y) = dash(x, y) or dash(y, x)")
    ctx.add_rule("path(x, y) = edge(x, y) or (path(x, z) and edge(z, y))")
    ctx.add_rule("connected() = dot(x), dot(y), path(x, y), x != y")
    p = (logits := scores(2, 6)).sigmoid()
    out = ctx.forward_function("connected", output_mapping=())(dot=p[:, :2], dash=p[:, 2:])
    check(out, p[:, 0] * p[:, 1] * (1 - (1 - p[:, 2] * p[:, 3]) * (1 - p[:, 4] * p[:, 5])), logits)


def test_matching_a_text_against_a_clip():
    ctx = scallopy.Context(provenance="diffaddmultprob")
    ctx.add_program("""
        type action(usize, String), expr(usize, String), clip_end(usize), text_end(usize)
        rel run(t, v, v + 1) = expr(t, a), action(v, a)
        rel run(t, s, e + 1) = run(t, s, e), expr(t, a), action(e, a)
        rel matched(0, e) = run(0, 0, e)
        rel matched(t, e) = matched(t - 1, m), run(t, m, e)
        rel match() = matched(t, e), text_end(t), clip_end(e)""")
    ctx.set_non_probabilistic(["clip_end", "text_end"])
    ctx.set_input_mapping("action", {0: range(3), 1: ["walk", "jump"]}, disjunctive_dim=1)
    p = (logits := scores(1, 3, 2)).softmax(2)
    text = [[(None, (0, "walk")), (None, (1, "jump"))]]
    out = ctx.forward_function("match", [()])(action=p, expr=text, clip_end=[[(3,)]], text_end=[[(1,)]])
    check(out, p[:, :1, 0] * p[:, 2:, 1], logits)
