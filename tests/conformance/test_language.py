"""The cases in language/: a program with its expected relations or `error`. A `note` marks a fault of Scallop's."""

import json
from pathlib import Path

import pytest

import pecten

CASES = {
    f"{path.stem}/{case['name']}": case
    for path in sorted(Path(__file__).with_name("language").glob("*.json"))
    for case in json.loads(path.read_text(encoding="utf-8"))
}


def evaluate(case):
    ctx = pecten.Context(case.get("provenance", "unit"), k=case.get("k", 3))
    ctx.add_program(case["program"])
    ctx.run()
    return ctx


def possible(rows):
    return sorted(((tuple(values), p) for p, values in rows if p is None or p > 1e-9), key=lambda row: row[0])


@pytest.mark.filterwarnings("ignore::pecten.PectenWarning")
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_case(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in case.get("files", {}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())
    if case.get("error"):
        with pytest.raises(pecten.PectenError) as caught:
            evaluate(case)
        assert all(each.hint for each in caught.value.diagnostics)
        return
    ctx = evaluate(case)
    for name, rows in case["expect"].items():
        relation = ctx.relation(name)
        found = possible(((None, row) for row in relation) if case["provenance"] == "unit" else relation)
        assert len(found) == len(possible(rows)), name
        for (values, p), (wanted, q) in zip(found, possible(rows)):
            assert list(map(type, values)) == list(map(type, wanted)), name
            assert values == tuple(pytest.approx(v, rel=1e-5, abs=1e-6) if type(v) is float else v for v in wanted)
            assert q is None or p == pytest.approx(q, rel=1e-5, abs=1e-6), (name, values)
