"""The part of the context that shows its internal forms, and traces its runs."""

import sys

from pecten.compiler.listing import plan_text, program_text
from pecten.compiler.plan import Plan, default_outputs
from pecten.context.results.printing import relation_line
from pecten.context.results.relation import Relation
from pecten.context.results.tags import TagStore
from pecten.engine.plan.listing import pipelines_text
from pecten.errors import plural
from pecten.knowledge.knowledge import Knowledge
from pecten.provenance.base import Provenance

_SIZE_MONITORS = frozenset(("logging", "debug-runtime"))
_TAG_MONITORS = frozenset(("debug-tags", "dump-proofs"))


class Debugging:
    _knowledge: Knowledge
    _traces: frozenset[str]  # The names of monitors, and of the forms that each run prints.

    @property
    def _provenance(self) -> Provenance:
        raise NotImplementedError

    def get_front_ir(self) -> str:
        """The rules, with their types."""
        return program_text(self._knowledge.program)

    def get_back_ir(self) -> str:
        """The strata, in the order of evaluation."""
        return plan_text(self._knowledge.fast_plan(self._provenance))

    def get_ram_ir(self) -> str:
        """The joins of each rule."""
        return pipelines_text(self._knowledge.fast_plan(self._provenance), self._provenance)

    def dump_front_ir(self) -> None:
        """Print what `get_front_ir` gives."""
        print(self.get_front_ir())

    def set_debug_front(self, debug_front: bool = True) -> None:
        """Print the typed rules whenever the program is planned."""
        self._switch("front", debug_front)

    def set_debug_back(self, debug_back: bool = True) -> None:
        """Print the strata whenever the program is planned."""
        self._switch("back", debug_back)

    def set_debug_ram(self, debug_ram: bool = True) -> None:
        """Print the joins whenever the program is planned."""
        self._switch("ram", debug_ram)

    def _switch(self, trace: str, on: bool) -> None:
        self._traces = self._traces | {trace} if on else self._traces - {trace}

    def _trace_program(self, plan: Plan) -> None:
        if "front" in self._traces:
            print(self.get_front_ir())
        if "back" in self._traces:
            print(plan_text(plan))
        if "ram" in self._traces:
            print(pipelines_text(plan, self._provenance))

    def _trace_results(self, store: TagStore) -> None:
        database = store.database
        if self._traces & _SIZE_MONITORS:
            for name, table in database.tables.items():
                print(f"{name}: {plural(len(table), 'tuple')}", file=sys.stderr)
        if self._traces & _TAG_MONITORS:
            for name in default_outputs(database.plan.symbols):
                print(relation_line(Relation(store, name)), file=sys.stderr)
