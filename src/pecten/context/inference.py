"""The part of the context that holds its state."""

from pecten.context.knowledge import Knowledge
from pecten.engine.database import Database
from pecten.provenance.base import Provenance


class Inference:
    _knowledge: Knowledge
    _provenance: Provenance
    _database: Database | None

    def run(self) -> None:
        raise NotImplementedError
