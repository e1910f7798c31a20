"""Serves the steps of a pipeline that run in Python."""

import numpy as np

from pecten.compiler import ir
from pecten.engine.database import Database
from pecten.engine.host.draws import RuleInputs
from pecten.engine.host.functions import FunctionCalls
from pecten.engine.host.predicates import PredicateCalls
from pecten.engine.host.tags import independent_inputs
from pecten.engine.plan.assembler import HostCall
from pecten.engine.storage.table import Table, stacked
from pecten.runtime.jit import Array


class Host:
    """Belongs to one run, within which it remembers each call and each choice."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._functions = FunctionCalls(database)
        self._predicates = PredicateCalls(database)
        self._rule_inputs = RuleInputs(database)

    def serve(self, call: HostCall, registers: Array, rows: int, alive_at: int, store: Table | None) -> None:
        """Do one step for a chunk of `rows` rows. It writes its result to `registers`, or adds rows to `store`."""
        literal = call.step.literal
        alive = registers[alive_at : alive_at + rows]
        columns = [registers[at : at + rows] for at in call.inputs]
        if isinstance(literal, ir.Compute):
            guard = columns.pop()
            active = np.flatnonzero(alive & guard)
        else:
            active = np.flatnonzero(alive)
        if len(active) < rows:
            columns = [column[active] for column in columns]
        given = stacked(columns, len(active))

        out = registers[call.out : call.out + rows]
        if isinstance(literal, ir.Compute):
            out[:] = 0
            out[active], alive[active] = self._functions.compute(literal, call.clause, given)
        elif isinstance(literal, ir.Choice):
            out[active] = self._rule_inputs.choose(literal, call.step.inputs, given)
        elif isinstance(literal, ir.Coin):
            out[active] = self._rule_inputs.toss(literal, given[0].view(np.float64))
        elif store is not None:
            self._predicates.fill(literal, given, store)
        else:
            out[active] = independent_inputs(self._database, literal, given[0])
