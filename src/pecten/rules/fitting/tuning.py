"""Tuning rule weights by gradient descent through the exported program."""

from dataclasses import replace

import numpy as np
import torch

from pecten.errors import limit_error, plural
from pecten.nn.module import Module
from pecten.rules.evaluation.holding_out import VALIDATION, Folds
from pecten.rules.evaluation.splits import read_held_out
from pecten.rules.files.triples import Triples, distinct_triples, read_triples
from pecten.rules.formats.loading import RuleSource, as_rules
from pecten.rules.formats.programs import program_lines
from pecten.rules.options import require
from pecten.rules.ruleset import RuleSet
from pecten.rules.scoring import Fitted
from pecten.rules.tasks import CORES
from pecten.runtime.entry_points import entry_point
from pecten.runtime.progress import Progress

MAX_RULES = 20_000


class RuleModule(torch.nn.Module):
    """The rules as a `pecten.Module`, with one parameter for each, over the tail and head queries of `queries`.

    Calling it gives the predicted triples and their noisy-or probabilities: for tail queries, then for head queries.
    """

    def __init__(self, rules: RuleSource, train: Triples, queries: Triples) -> None:
        super().__init__()
        self.rules, asked = as_rules(rules), distinct_triples(queries)
        if not 0 < len(self.rules) <= MAX_RULES:
            message = (
                f"a program to tune takes from 1 to {MAX_RULES:,} rules, and this has {plural(len(self.rules), 'rule')}"
            )
            raise limit_error("many-rules", message, "choose some with `rules.best(top=…)`, or use `fit`")
        facts = {
            "triple": distinct_triples(train),
            "ask_tail": list(dict.fromkeys(triple[:2] for triple in asked)),
            "ask_head": list(dict.fromkeys(triple[1:] for triple in asked)),
        }
        self.layer = Module(
            program="".join(program_lines(self.rules, weights=False)),
            facts=facts,
            non_probabilistic=list(facts),
            input_mappings={"weight": range(len(self.rules))},
            output_mappings={"predicted_tail": None, "predicted_head": None},
            provenance="diffexact",
        )
        self.logits = torch.nn.Parameter(torch.tensor(self.rules.confidences(), dtype=torch.float64).logit(1e-6))

    def forward(self) -> tuple[list[tuple[str, str, str]], torch.Tensor]:
        """The predicted triples, and their probabilities."""
        (tails, by_tail), (heads, by_head) = self.layer(weight=self.logits.sigmoid()[None]).values()
        return [*tails, *heads], torch.cat([by_tail[0], by_head[0]])

    def tuned(self) -> RuleSet:
        """The rules, with the parameters as their weights."""
        return replace(self.rules, fitted=Fitted(confidences=self.logits.detach().sigmoid().numpy()))


@entry_point
def tune(
    rules: RuleSource, train: Triples, valid: Triples | None = None, steps: int = 50, rate: float = 0.05
) -> RuleSet:
    """Rules with weights that make the program's new predictions match `valid`; its other ones count as false.

    Without `valid`, a tenth of `train` is held out.
    """
    require("steps", steps, 1, whole=True)
    require("rate", rate, 0)
    counted = rules = as_rules(rules)
    if valid is None:
        folds = Folds(rules, read_triples(train), CORES)
        (counted, _, valid), train = folds.without(VALIDATION, same_rules=True), folds.rest(VALIDATION)
    train, valid = read_triples(train), read_held_out(valid, "validation")
    module = RuleModule(counted, train, valid)
    known, held_out = set(distinct_triples(train)), set(distinct_triples(valid))
    triples = module()[0]
    new = np.flatnonzero([tuple(triple) not in known for triple in triples])
    targets = torch.tensor([tuple(triples[i]) in held_out for i in new], dtype=torch.float64)
    optimiser = torch.optim.Adam(module.parameters(), rate)
    with Progress("Tuning", total=steps) as progress:
        for step in range(steps if len(new) else 0):
            optimiser.zero_grad()
            torch.nn.functional.binary_cross_entropy(module()[1][new].clamp(1e-9, 1 - 1e-9), targets).backward()
            optimiser.step()
            progress.update(step + 1)
    return replace(rules, fitted=module.tuned().fitted)
