"""A network's variables with their named states, and evidence as a weight for each state."""

from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import accumulate, pairwise
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from pecten.errors import DataError, data_error, plural, suggest
from pecten.runtime.jit import Array

# Maps a variable to a state, to a set of states, or to a likelihood for each state.
Findings: TypeAlias = Mapping[Any, Any]


class StateSpace:
    """All the variables' states lie end to end as *rows*. Variable v has the rows `starts[v]:starts[v + 1]`."""

    def __init__(self, states: dict[str, list[str]]) -> None:
        self.states = states
        self.starts = list(accumulate(map(len, states.values()), initial=0))
        self.firsts, self.sizes = np.array(self.starts[:-1], np.int64), np.diff(self.starts)
        self._owners = np.arange(len(states)).repeat(self.sizes)  # The variable of each row.
        self.numbers = {name: number for number, name in enumerate(states)}
        self._rows = {
            name: {state: begin + place for place, state in enumerate(own)}
            for (name, own), begin in zip(states.items(), self.starts)
        }

    @property
    def rows(self) -> int:
        return self.starts[-1]

    def spans(self) -> Iterable[tuple[str, slice]]:
        """Each variable's name and rows."""
        return ((name, slice(begin, end)) for name, (begin, end) in zip(self.states, pairwise(self.starts)))

    def by_name(self, values: Iterable[Any]) -> dict[str, dict[str, Any]]:
        """From a value for each row to one for each variable and state."""
        flat = iter(values)
        return {name: dict(zip(states, flat)) for name, states in self.states.items()}

    def indicators(self, batch: Sequence[Findings]) -> Array:
        """[rows, batch]: the likelihood of each state under each set of evidence. It is 1 where nothing is known."""
        known = self._rows
        try:
            rows = [known[variable][state] for evidence in batch for variable, state in evidence.items()]
            columns, weights = np.arange(len(batch)).repeat([len(evidence) for evidence in batch]), 1.0
        except (KeyError, TypeError):
            rows, columns, weights = self._entries(batch)
        chosen = np.array(rows, np.int64)
        unobserved = np.ones((len(self.sizes), len(batch)))
        unobserved[self._owners[chosen], columns] = 0
        matrix = unobserved.repeat(self.sizes, axis=0)
        matrix[chosen, columns] = weights
        return matrix

    def _entries(self, batch: Sequence[Findings]) -> tuple[list[int], Any, Any]:
        """The row, column and likelihood of each state that the evidence names."""
        rows, columns, weights = [], [], []
        for column, evidence in enumerate(batch):
            for variable, finding in evidence.items():
                for state, weight in self._likelihoods(str(variable), finding).items():
                    rows.append(self._row(str(variable), str(state)))
                    columns.append(column)
                    weights.append(weight)
        return rows, np.array(columns, np.int64), weights

    def _likelihoods(self, variable: str, finding: Any) -> Mapping[Any, float]:
        if variable not in self._rows:
            hint = suggest(variable, self._rows, f"the first variables are {', '.join(list(self._rows)[:8])}")
            raise data_error("unknown-variable", f"the network has no variable `{variable}`", hint)
        if hasattr(finding, "tolist"):
            finding = finding.tolist()
        if not isinstance(finding, Mapping | Set | list | tuple):
            return {finding: 1.0}
        if not finding:
            raise _bad_finding(variable, "allows no state", "name a state, or leave the variable out")
        if isinstance(finding, Mapping):
            return {state: _checked(variable, weight) for state, weight in finding.items()}
        if isinstance(finding, Set) or all(isinstance(each, str) for each in finding):
            return dict.fromkeys(finding, 1.0)
        states = self.states[variable]
        if all(isinstance(each, Integral) and str(each) in states for each in finding):
            hint = "write states as a set, such as {0, 1}, and likelihoods as floats"
            raise _bad_finding(variable, "could be states or likelihoods", hint)
        if len(finding) != len(states):
            message = f"has {plural(len(finding), 'likelihood')} for {plural(len(states), 'state')}"
            raise _bad_finding(variable, message, f"give one for each of {', '.join(states[:30])}")
        return {state: _checked(variable, weight) for state, weight in zip(states, finding)}

    def _row(self, variable: str, state: str) -> int:
        if state not in self._rows[variable]:
            hint = f"its states are {', '.join(self.states[variable][:30])}"
            raise data_error("unknown-state", f"`{state}` is not a state of `{variable}`", hint)
        return self._rows[variable][state]


def _checked(variable: str, likelihood: Any) -> float:
    try:
        weight = float(likelihood)
    except (TypeError, ValueError, OverflowError):
        weight = np.nan
    if not 0 <= weight < np.inf:
        raise _bad_finding(variable, f"has the likelihood `{likelihood}`", "give a finite number that is not negative")
    return weight


def _bad_finding(variable: str, fault: str, hint: str) -> DataError:
    return data_error("bad-evidence", f"the evidence on `{variable}` {fault}", hint)


def impossible_evidence() -> DataError:
    return data_error("zero-count", "the evidence has probability 0, so nothing follows from it", "check the evidence")
