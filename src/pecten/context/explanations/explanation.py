"""The result of `explain`, in the forms that people and programs read."""

import json
from dataclasses import asdict
from typing import Any

from pecten.context.explanations.model import Findings
from pecten.context.explanations.picture import as_svg
from pecten.context.explanations.text import as_text

JSON_VERSION = 1


class AtomExplanation(Findings):
    """Why an atom holds, or why it does not. It prints as text, and a notebook shows it as a picture."""

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain data, with the `version` of that form."""
        return {
            "version": JSON_VERSION,
            **vars(self),
            "proofs": [proof.to_dict() for proof in self.proofs],
            "influences": list(map(asdict, self.influences)),
            "failure": self.failure and asdict(self.failure),
        }

    def to_json(self) -> str:
        """`to_dict` as JSON."""
        return json.dumps(self.to_dict(), indent=2)

    def to_text(self) -> str:
        """The text that `pecten explain` prints."""
        return as_text(self)

    def to_svg(self) -> str:
        """A picture of the proofs as trees and of the influences as bars."""
        return as_svg(self)

    __str__ = __repr__ = to_text
    _repr_svg_ = to_svg
