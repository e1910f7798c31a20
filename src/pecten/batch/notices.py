"""What a layer says once about its inputs, its outputs and how it finds its probabilities."""

from collections.abc import Mapping, Sequence
from typing import Any

from pecten.batch.observations.indicators import INDICATORS
from pecten.errors import Diagnostic, warn
from pecten.knowledge.mappings import InputMapping
from pecten.provenance.base import ESTIMATE, SUM_ROUNDING, Provenance


class Notices:
    """Only the default provenance remarks on its inputs and its method, since whoever names another has chosen it."""

    def __init__(self, provenance: Provenance) -> None:
        self._checks_inputs = self._checks_method = provenance.name == "diffauto"
        self.checks_likelihoods = True  # Whether a likelihood of 0 has yet to be explained.
        self._checked_outputs: set[str] = set()

    def of_inputs(self, tensors: Mapping[str, Any], mappings: Mapping[str, InputMapping]) -> None:
        if not self._checks_inputs:
            return
        self._checks_inputs = False
        for name, tensor in tensors.items():
            if name != INDICATORS and _looks_exclusive(tensor, mappings[name]):
                message = f"each row of the input `{name}` sums to 1, but its facts count as independent"
                hint = (
                    f"if only one in a row can hold, give its mapping `disjunctive_dim={mappings[name].dimension - 1}`"
                )
                warn(Diagnostic("independent-input", message, None, f"{hint}, which is also far faster"))

    def of_outputs(self, shares: Sequence[Mapping[str, Diagnostic | None]]) -> None:
        """Whether a later batch can fill a mapping is not known, so the first that derives anything is the test."""
        for relation in sorted({relation for share in shares for relation in share} - self._checked_outputs):
            self._checked_outputs.add(relation)
            complaints = [share[relation] for share in shares if relation in share]
            if complaints[0] and all(complaints):
                warn(complaints[0])

    def of_method(self, method: str | None) -> None:
        if self._checks_method and method == ESTIMATE:
            self._checks_method = False
            message = "exact inference would cost too much, so some of the layer's results are estimates"
            hint = "`intervals` says how close they are; `set_accuracy` and `set_budget` trade time for accuracy"
            warn(Diagnostic("approximate", message, None, hint))


def _looks_exclusive(tensor: Any, mapping: InputMapping) -> bool:
    if not mapping.shape or mapping.shape[-1] < 2 or mapping.groups() is not None:
        return False
    rows = tensor.reshape(-1, mapping.shape[-1])
    is_uncertain = ((rows > 0) & (rows < 1)).any()
    return bool(is_uncertain and (abs(rows.sum(1) - 1) < SUM_ROUNDING).all())
