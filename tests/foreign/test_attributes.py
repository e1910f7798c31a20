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
