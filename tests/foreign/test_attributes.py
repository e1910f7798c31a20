import pytest

import pecten
from tests.context.helpers import context, rows, tags


@pecten.foreign_attribute
def table(item, entries, *, weight=1.0):
    """Makes a predicate of each declaration, as the plugins for language models do."""
    assert item.is_relation_decl() and not item.is_function_decl(), "it needs a relation"
    return [_lookup(declaration, entries, weight) for declaration in item.relation_decls()]


def _lookup(declaration, entries, weight):
    bound = [each.ty for each in declaration.arg_bindings if each.adornment and each.adornment.is_bound()]
    free = [each.ty for each in declaration.arg_bindings if each.adornment is None or each.adornment.is_free()]

    @pecten.foreign_predicate(name=declaration.name.name, input_arg_types=bound, output_arg_types=free, tag_type=float)
    def lookup(*given):
        for entry in entries:
            if entry[: len(given)] == given:
                yield weight, tuple(kind.parse_value(text) for kind, text in zip(free, entry[len(given) :]))

    return lookup


def test_an_attribute_turns_declarations_into_predicates():
    program = """
        @table([("ant", " 6", "True"), ("cat", "4", "false")], weight=0.5)
        type animal(bound name: String, legs: u8, free wild: bool), beast(bound String, f32)
        rel out(l, w, x) = animal("ant", l, w), beast("cat", x)"""
    assert tags(context(program, "topkproofs", [table]), "out") == {(6, True, 4.0): 0.25}


def test_an_attribute_sees_names_types_and_places():
    seen = []
    watch = pecten.foreign_attribute(name="watch")(lambda item, *args, **options: seen.append((item, args, options)))
    program = '\n@watch(1, -2.5, "a", true, n=[1, (2, 3)]) @hidden\ntype r(id: usize, DateTime)\n@watch rel r2(1)\n'
    ctx = context(program + "@watch type $f(x: f64, s: &str) -> char", callbacks=[watch])
    (relation, args, options), (fact, *_), (function, *_) = seen
    assert (args, options) == ((1, -2.5, "a", True), {"n": [1, (2, 3)]})
    first, second = relation.relation_decl(0).arg_bindings
    assert (first.name.name, second.name, first.adornment) == ("id", None, None)
    assert first.ty.is_usize() and not first.ty.is_i32() and second.ty.is_datetime()
    assert isinstance(first.ty, pecten.AstTypeNode) and first.ty.location().line == 3
    assert not fact.is_relation_decl() and function.function_decl_name() == "f"
    assert [each.to_python_type() for each in function.function_decl_arg_types()] == [float, str]
    assert function.function_decl_ret_type().name() == "char"
    assert ctx.relations() == ["r2"] and ctx.has_relation("r") and rows(ctx, "r2") == [(1,)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@table([]) rel r(1)", "it needs a relation"),
        ("@table type r(i32)", "entries"),
        ("type Id = usize\n@table([]) type r(Id)", "`Id` is not one of the built-in types"),
        ("@tabel([]) type r(i32)", "did you mean `table`"),
    ],
)
def test_a_failure_is_a_located_compile_error_that_changes_nothing(text, message):
    ctx = context("rel kept(1)", callbacks=[table])
    with pytest.raises(pecten.CompileError, match=message) as caught:
        ctx.add_program(text)
    assert "^^^" in str(caught.value) and ctx.relations() == ["kept"]


def items_of(program):
    seen = []
    context(program, callbacks=[pecten.foreign_attribute("watch")(lambda item: seen.append(item))])
    return seen


def test_an_attribute_reads_a_rule():
    [item] = items_of("type e(i32, i32)\n@watch rel 0.5::r(x, $abs(y) - 1 + 2) = e(x, y), not e(y, _) or x in 0..3")
    assert (item.key, item.loc.line, item.is_rule(), item.is_fact()) == ("RelationDecl", 2, True, False)
    declaration = item.as_relation_decl().as_rule()
    assert declaration.tag.as_constant().value == 0.5
    head, body = declaration.rule.head.as_atom(), declaration.rule.body.as_conjunction()
    assert head.predicate.name == "r" and head.args[0].as_variable().name.name == "x"
    total = head.args[1].as_binary()
    assert (total.op, str(total.op1), total.op1.op1.function_identifier.name) == ("+", "$abs(y) - 1", "abs")
    negated, ranged = body.args[1].as_disjunction().args
    assert negated.is_neg_atom() and negated.atom.args[1].is_wildcard() and not ranged.inclusive
    with pytest.raises(ValueError, match="as_fact"):
        item.as_fact()
    assert not hasattr(item, "nothing")


def test_every_kind_of_item_has_its_parts():
    forms = {
        "type Id = u8": lambda item: item.as_alias().alias_of.key == "U8",
        "type Wind = CALM | GALE = 4": lambda item: item.as_enumerate().members[1].assigned_num.value == 4,
        "type T = A() | B(T)": lambda item: item.as_algebraic().variants[1].arg_bindings[0].ty.is_named(),
        "type a(bound x: i32)": lambda item: item.as_type_decl().as_relation().rel_types[0].name.name == "a",
        'const D = t"2020-01-02"': lambda item: (
            item.as_const_decl().assignments[0].value.as_constant().value[:10] == "2020-01-02"
        ),
        "rel b = {0.5::1; 0.5::2}": lambda item: item.as_set().is_disjunction and len(item.rows) == 2,
        "rel b(if true then -1 else 2 as i32)": lambda item: item.as_fact().atom.args[0].else_br.ty.is_i32(),
        "rel n = count(x: b(x))": lambda item: item.as_reduce_rule().reduce.bindings[0].name.name == "x",
        "rel {0.5::c(); 0.5::d()} = exists(x: b(x))": lambda item: item.body.is_forall_exists_reduce(),
        "rel e(new B(t)) = case t is A()": lambda item: item.head.args[0].is_new() and item.body.entity.is_destruct(),
        "rel f() = not (b(1) implies b(2))": lambda item: item.body.formula.as_implies().left.is_atom(),
        "observe not c()": lambda item: item.as_observe_decl().atoms[0][1] is False,
        "query b": lambda item: item.as_query_decl().query.as_predicate().name == "b",
    }
    items = items_of("\n".join(f"@watch {text}" for text in forms))
    assert {str(item): forms[str(item)](item) for item in items} == dict.fromkeys(forms, True)


def test_an_integer_may_be_written_as_a_whole_float():
    [item] = items_of("@watch type r(i64)")
    parse = item.relation_decl(0).arg_bindings[0].ty.parse_value
    assert [parse(text) for text in ("3.0", " -2. ", "1e3", "9007199254740993.0")] == [3, -2, 1000, 2**53 + 1]
    for text in ("3.5", "nan", "1e999999999", "three"):
        with pytest.raises(ValueError):
            parse(text)
