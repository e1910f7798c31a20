"""Rule learning: mining, ranking and RNNLogic's predictor."""

import tempfile
from pathlib import Path

from pecten.warming.jobs import Job

AMPLE_SECONDS = 86_400  # Compiling counts against the budget, and a fit that ran out would skip kernels.
PEOPLE = 60
_TRIPLES = [
    triple
    for n in range(PEOPLE)
    for triple in (
        (f"person {n}", "works_at", f"firm {n % 12}"),
        (f"person {n}", "lives_in", f"town {n % 4}"),
        (f"person {n}", "knows", f"person {(n + 12) % PEOPLE}"),
    )
] + [(f"firm {n}", "based_in", f"town {n % 4}") for n in range(12)]
_VALID, _TRAIN = _TRIPLES[::7], [triple for place, triple in enumerate(_TRIPLES) if place % 7]


def _mine() -> None:
    from pecten import rules

    rules.mine(_TRAIN, work=1, grounded_length=2, acyclic_length=2)


def _rank() -> None:
    from pecten import rules
    from pecten.rules.fitting.fitting import METHODS

    mined = rules.mine(_TRAIN, work=1)
    with tempfile.TemporaryDirectory() as folder:
        for method in METHODS:
            fitted, path = rules.fit(mined, _TRAIN, _VALID, method, AMPLE_SECONDS), Path(folder, "sample.rules")
            rules.calibrate(fitted, _TRAIN, _VALID)[0].save(path)
            for each in (fitted, path):
                rules.evaluate(each, _TRAIN, None, _VALID)
                rules.predict(each, _TRAIN, head="person 0")
                rules.explain(each, _TRAIN, *_VALID[0])
                rules.complete(each, _TRAIN, top=5)


def _rnnlogic() -> None:
    from pecten.rules.evaluation.splits import Split, read_held_out
    from pecten.rules.graph import KnowledgeGraph
    from pecten.rules.rnnlogic import LinearContribution, TableGenerator
    from pecten.rules.rnnlogic.model import fit_model

    valid = read_held_out(_VALID, "validation")
    graph = KnowledgeGraph(_TRAIN, [valid])
    chains = TableGenerator(range(graph.labels), 2).chains
    LinearContribution()(graph, 0, chains)
    fit_model(graph, dict.fromkeys(range(graph.labels), chains), Split.of(graph, valid, "validation"))


MINING = Job("mining", _mine)
JOBS = [MINING, Job("ranking", _rank, (MINING,)), Job("RNNLogic", _rnnlogic, (MINING,))]
