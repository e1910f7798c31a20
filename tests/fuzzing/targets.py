"""Each reader with its valid samples. A target reads one file, and uses the result if a kernel would trust it."""

import json
import re
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

import pecten
from pecten import counting, rules
from pecten.rules.models import QUERY_HIDDEN, QUERY_INPUTS, Calibrator, Reranker
from pecten.rules.scoring import Fitted
from pecten.values import dates
from tests.rules.oracle import with_random_conditions

TESTS = Path(__file__).parents[1]

DIMACS = [
    "c t pwmc\np cnf 4 3\nc p show 1 2 3 0\nc p weight 1 0.25 0\nc p weight -1 3/4 0\n1 2 0\n-1 3 4 0\n-2 -4 0 c why\n",
    "p cnf 4 4\nw 1 0.3\nw 2 -1\n-1 2 0\n1 -2 0\n2 0\n",
    "p pwcnf 3 2 1\nvp 1 0\nw 1 2e-1 0\nw -1 -4 0\n1 2 0\n-1\n3 0\n%\n0\n",
    "p dnf 2 2\nc weights 0.1 0.9 1 1\nc ind 1 0\n1 2 0\n-1 0\n",
]
CIRCUITS = [
    "nnf 7 6 3\nL 1\nL -1\nL 2\nA 2 1 2\nO 1 2 0 3\nA 0\nA 2 4 5\n",
    "c d4\no 1 0\na 2 0\no 3 0\nt 4 0\nf 5 0\n3 4 3 0\n3 5 -3 0\n2 3 0\n1 4 1 0\n1 2 -1 2 0\n",
]
BIF = """network "lawn" { property author = "no one"; }
// A comment.
variable a { type discrete [ 2 ] { y, n }; property position = (1, 2); }
variable b { type discrete [ 1 ] { "only one" }; }
variable c { type discrete [ 3 ] { low, mid, high }; } /* Another. */
probability ( a ) { table 0.3, 0.7; }
probability ( b | a ) { table 1, 1; }
probability ( c | a, b ) {
  (y, "only one") 0.8, 0.1, 0.1;
  default 0.2 0.8 0;
}
"""
UAI = [
    "BAYES\n2\n2 3\n2\n1 0\n2 0 1\n2\n0.5 0.5\n6 # rows\n0.1 0.2 0.7\n1 0 0\n",
    "MARKOV\n2\n2 1\n2\n0\n1 0\n1 4\n2 3 0\n",
]
RULES = """10\t7\t0.7\tlikes(X,Y) <= knows(X,A), likes(Y,A)
5\t2\t0.4\tlikes(X,Paris, Texas) <= knows(X,bo)
9\t3\t0.33\tknows(al,Y) <= likes(A,Y), knows(A,B)
4\t1\t0.25\tknows(X,bo) <=
4\t4\t1.0\tknows(X,me_myself_i) <= likes(X,A)
"""
GRAPH = [("al", "knows", "bo"), ("bo", "likes", "Paris, Texas"), ("cy", "likes", "bo"), ("al", "likes", "cy")]
TRIPLES = [
    "a\tr\tb\nb\ts\té\r\n",
    'head,relation,tail\na,r,"b, ""c"""\n,,\nb,s,c\n',
    "a r  b\n b s c \n",
    ";h;t;r\n0;a;b;r\n",
]
RANKINGS = [
    "al knows bo\nHeads: al\t0.9\tcy\t0.5\t\nTails: bo\t1.0\t\nbo\tlikes\tParis, Texas\nHeads: \nTails: al\t1e-3\t\n"
]
DATES = ["2022-07-09 06:30:01.123456789 +01:00", "May 8, 2009 5:57:51 PM EST", "8/9/22 6pm", "20220709T063000Z"]
DATES += ["2014年04月08日11时25分18秒", "Wed, 02 Jun 2021 06:31:39 GMT+2 (CEST)", "1620021848429", "9999-12-31 23:59"]
DURATIONS = ["2h 30m", "1.5e2 days, -3 months", "R3MO -P1DT2H3M4.5S", "86400"]
TERMS = "type E = C(i32, f32) | T(String, Symbol, char) | W(bool, DateTime, Duration, u128) | P(E, E) | N()\ntype e(E)"
ENTITIES = ['P(C(-1, 2.5), T("a\\"b", s"c", \'d\'))', 'P(N(), W(true, t"2022-07-09", d"2h", 7))']
TABLES = [
    'p,name,n,day\n0.5,"a, ""b""",1,2022-07-09\n,,,\n1,é,-2,9 July 2022\r\n',
    '\ufeffsep=;\nTitle\n\np;name;n;day\n0,25;"two\nlines";3;2022-07-09 06:30\n',
]


def programs():
    cases = [
        case for path in sorted(TESTS.glob("conformance/language/*.json")) for case in json.loads(path.read_bytes())
    ]
    texts = [case["program"] for case in cases if not case.get("error") and len(case["program"]) < 1000]
    for path in sorted(TESTS.glob("compiler/meaning/*.txt")):
        texts += [re.sub(r"(?m)^>.*", "", each) for each in re.split(r"(?m)^== .*\n", path.read_text())[1:]]
    rows = [f'0.5::({number}, "{"long enough for the bulk reader " * 9}")' for number in range(16)]
    return [
        *texts,
        *[f"rel e = {{{', '.join(rows)}}}", "\n".join(f"rel {row.replace('::', '::e')}" for row in rows)] * 9,
    ]


def stores():
    plain = rules.parse_rules(RULES)
    fitted = Fitted(
        choices={0: rules.Scoring()},
        confidences=np.full(len(plain), 0.5),
        clusters=np.zeros((len(plain), 2), np.int32),
        reranker=replace(Reranker.initial(), offsets=np.zeros((len(plain), 2))),
        calibrator=Calibrator(*map(np.zeros, [(QUERY_INPUTS + 1, QUERY_HIDDEN), QUERY_INPUTS + QUERY_HIDDEN, 5, 2])),
        calibration=np.array([[0.0, 1.0], [0.1, 0.9]]),
    )
    with tempfile.TemporaryDirectory() as folder:
        found = [(TESTS / f"rules/data/version-1{kind}.rules").read_bytes() for kind in ("", "-fitted")]
        for each in (plain, replace(plain, fitted=fitted), with_random_conditions(plain, 0, 1)):
            each.save(Path(folder, "store"))
            found.append(Path(folder, "store").read_bytes())
    return found


def compile_program(path):
    ctx = pecten.Context("topkproofs")
    ctx.import_file(path)
    ctx.get_ram_ir()


def count(path):
    loaded = counting.load(path)
    if (sum(map(len, loaded.states.values())) if hasattr(loaded, "states") else loaded.variables) < 1000:
        str(loaded.count())


def use_rules(path):
    loaded = rules.load(path)
    assert len(list(map(str, loaded.best()))) == len(loaded)
    graph = GRAPH + [("al", relation, "cy") for relation in loaded.relations]
    for relation in {"likes", "knows", *loaded.relations[:1]}:
        rules.predict(loaded, graph, "al", relation)


def text_in(path):
    return path.read_bytes().decode(errors="surrogateescape")


def read_date(path):
    with suppress(ValueError):  # Its callers know the place.
        instant = dates.parse_datetime(text_in(path))
        assert dates.parse_datetime(dates.datetime_text(instant)) == instant


def read_duration(path):
    with suppress(ValueError):
        duration = dates.parse_duration(text_in(path))
        assert dates.parse_duration(dates.duration_text(duration)) == duration


def read_entity(path):
    ctx = pecten.Context()
    ctx.add_program(TERMS)
    ctx.add_facts("e", [(text_in(path),)])


def read_table(path):
    ctx = pecten.Context("topkproofs")
    ctx.add_program(f'@file("{path}", header=true, has_probability=true) type e(String, i32, DateTime)')
    ctx.run()
    list(ctx.relation("e"))


# name: (file suffix, samples, reader)
TARGETS = {
    "language": (".scl", programs, compile_program),
    "dimacs": (".cnf", lambda: DIMACS, count),
    "circuits": (".nnf", lambda: CIRCUITS, count),
    "saved": (".circuit", lambda: [path.read_bytes() for path in sorted(TESTS.glob("counting/*.circuit"))], count),
    "bif": (".bif", lambda: [BIF], count),
    "uai": (".uai", lambda: UAI, count),
    "evidence": (".evid", lambda: ["2 0 1 3 0\n", "1\n1 0 1\n"], counting.load_evidence),
    "rules": (".txt", lambda: [RULES], use_rules),
    "stores": (".rules", stores, use_rules),
    "triples": (".txt", lambda: TRIPLES, rules.read_triples),
    "rankings": (".txt", lambda: RANKINGS, rules.read_rankings),
    "dates": (".txt", lambda: DATES, read_date),
    "durations": (".txt", lambda: DURATIONS, read_duration),
    "entities": (".txt", lambda: ENTITIES, read_entity),
    "tables": (".csv", lambda: TABLES, read_table),
}
