"""Everything that one run of the command asks of a file, and the answers as text or JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.compiled import CompiledFormula
from pecten.counting.formats import load
from pecten.counting.formats.uai import load_evidence
from pecten.counting.formula import Formula
from pecten.counting.network import Network
from pecten.counting.networks.compiled import CompiledNetwork
from pecten.counting.result import Count
from pecten.errors import DataError, data_error
from pecten.runtime.files import check_outputs

USUAL_DELTA = 0.05
SIGNS = {"true": 1, "1": 1, "false": -1, "0": -1}


@dataclass(slots=True)
class Report:
    """A model is a list of literals, or for a network a state for each variable."""

    count: Count
    marginals: dict[str, Any] | None = None
    best: tuple[Any, Decimal] | None = None
    samples: list[Any] | None = None
    intervals: dict[str, dict[str, list[float]]] | None = None  # Of marginals that are estimates.

    def json(self) -> str:
        more: dict[str, Any] = {"marginals": self.marginals, "intervals": self.intervals, "samples": self.samples}
        if self.best:
            more["best"] = {"model": self.best[0], "log10": Count(self.best[1], "", True).log10}
        return self.count.json(**{name: value for name, value in more.items() if value is not None})

    def text(self) -> str:
        lines = self.count.competition_lines()
        for name, share in (self.marginals or {}).items():
            lines.append(f"c m {name} {_spelled(share) if isinstance(share, dict) else share}")
        for name, own in (self.intervals or {}).items():
            ends = {state: f"[{lower:.6g},{upper:.6g}]" for state, (lower, upper) in own.items()}
            lines.append(f"c o interval {name} {_spelled(ends)}")
        if self.best:
            lines += [f"c o best weight {Count(self.best[1], '', True)}", f"c o best {_spelled(self.best[0])}"]
        return "\n".join([*lines, *(f"v {_spelled(model)}" for model in self.samples or ())])


def _spelled(model: dict[str, Any] | list[int]) -> str:
    if isinstance(model, dict):
        return " ".join(f"{name}={value}" for name, value in model.items())
    return " ".join(map(str, [*model, 0]))


def _finding(text: str, states: Sequence[str]) -> Any:
    """Evidence on one variable: `wet`, the set `wet,damp`, or the likelihoods `wet:0.9,damp:0.3`."""
    if text in states:
        return text
    likelihoods: dict[str, str] = {}
    for part in map(str.strip, text.split(",")):
        state, _, likelihood = (part, "", "1") if part in states or ":" not in part else part.rpartition(":")
        if likelihoods.setdefault(state.strip(), likelihood) != likelihood:
            raise _bad_option(f"the evidence `{text}` gives `{state}` two likelihoods")
    return likelihoods


def _bad_option(message: str, hint: str | None = None) -> DataError:
    return data_error("bad-option", message, hint)


@dataclass(frozen=True, slots=True)
class CountOptions:
    """The command's options."""

    file: str
    projection: str
    evidence: Sequence[str]
    evidence_file: str | None
    marginals: bool
    best: bool
    samples: int
    save: str | None
    variables: int | None
    approximate: bool
    epsilon: float | None
    delta: float | None
    seed: int
    seconds: float | None
    megabytes: float | None

    @property
    def needs_circuit(self) -> bool:
        return self.marginals or self.best or self.samples > 0 or self.save is not None

    @property
    def _delta(self) -> float:
        return USUAL_DELTA if self.delta is None else self.delta

    def answer(self) -> Report:
        if self.approximate and (self.best or self.samples or self.save):
            raise _bad_option("--approximate gives no models and no circuit", "leave it out to get those")
        if not self.approximate and (self.epsilon is not None or self.delta is not None):
            raise _bad_option("--epsilon and --delta belong to an estimate", "add --approximate")
        check_outputs([self.save], [self.file, self.evidence_file])
        Budget(self.seconds, self.megabytes)
        loaded = load(self.file, self.projection, self.variables)
        if self.approximate and not isinstance(loaded, Formula | Network):
            raise _bad_option("--approximate is for formulas and networks", "leave it out: a circuit's answer is exact")
        if self.approximate and self.marginals and isinstance(loaded, Formula):
            raise _bad_option("--approximate gives only a count for a formula", "leave it out for marginals")
        if isinstance(loaded, Network | CompiledNetwork):
            return self._of_network(loaded)
        return self._of_formula(loaded)

    def _observed(self) -> dict[str, str]:
        observed = load_evidence(self.evidence_file) if self.evidence_file else {}
        for text in self.evidence:
            variable, equals, state = (part.strip() for part in text.partition("="))
            if not equals:
                raise _bad_option(f"the evidence `{text}` has no `=`", "write --evidence VARIABLE=STATE")
            if observed.setdefault(variable, state) != state:
                raise _bad_option(f"`{variable}` is observed as both `{observed[variable]}` and `{state}`")
        return observed

    def _of_network(self, network: Network | CompiledNetwork) -> Report:
        evidence = {name: _finding(text, network.states.get(name, ())) for name, text in self._observed().items()}
        if isinstance(network, CompiledNetwork):
            compiled = network.given(evidence)
        elif self.approximate:
            return self._estimates(network, evidence)
        elif self.needs_circuit:
            compiled = network.given(evidence, self.seconds, self.megabytes)
        else:
            return Report(network.count(evidence, self.seconds, self.megabytes))
        if self.save:
            compiled.save(self.save)
        return Report(
            compiled.count(),
            compiled.posteriors() if self.marginals else None,
            compiled.most_probable() if self.best else None,
            compiled.sample(self.samples, seed=self.seed) if self.samples else None,
        )

    def _estimates(self, network: Network, evidence: dict[str, Any]) -> Report:
        settings = (evidence, self.epsilon, self._delta, self.seed, self.seconds)
        report = Report(network.approximate(*settings))
        if self.marginals:
            found = network.approximate_posteriors(*settings).items()
            report.marginals = {name: {state: each.value for state, each in own.items()} for name, own in found}
            report.intervals = {name: {state: list(each[1:]) for state, each in own.items()} for name, own in found}
        return report

    def _of_formula(self, formula: Formula | CompiledFormula) -> Report:
        literals = []
        for variable, state in self._observed().items():
            if not variable.isdecimal() or len(variable) > 18 or state.lower() not in SIGNS:
                raise _bad_option(f"`{variable}={state}` is no evidence for a formula", "write 3=true or 3=false")
            literals.append(SIGNS[state.lower()] * int(variable))
        if literals:
            formula = formula.condition(literals)
        if isinstance(formula, Formula):
            if self.approximate:
                return Report(formula.approximate(self.epsilon, self._delta, self.seed, self.seconds))
            if not self.needs_circuit:
                return Report(formula.count(self.seconds, self.megabytes))
            formula = formula.compile(self.seconds, self.megabytes)
        if self.save:
            formula.save(self.save)
        report = Report(formula.count())
        if self.marginals:
            shares = formula.marginals()
            report.marginals = {str(v + 1): float(shares[v]) for v in np.flatnonzero(~np.isnan(shares))}
        report.best = formula.best() if self.best else None
        report.samples = formula.sample(self.samples, self.seed).tolist() if self.samples else None
        return report
