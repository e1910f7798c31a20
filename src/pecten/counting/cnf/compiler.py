"""From clauses to a circuit, within a budget."""

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.circuit import FALSE, FIRST_LEAF, TRUE, Circuit
from pecten.counting.cnf import components, search, simplify
from pecten.counting.cnf.clauses import HIDDEN, SHOWN, Clauses, image_of_order, occurrences
from pecten.counting.cnf.decomposition import Decomposition, decompose
from pecten.counting.cnf.long_clauses import with_gates
from pecten.counting.cnf.simplify import REMEDY, TICKS_PER_CALL, Simplified
from pecten.counting.cnf.solver import new_solver
from pecten.counting.cnf.tables import ClauseTables
from pecten.counting.cnf.workspace import Workspace
from pecten.errors import limit_error
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress

MOST_EDGES = 2**31 - 2**27
# Cheap preparation comes first. Each time that the search outlasts it, it is redone with this much more effort.
ESCALATION = 6
MOST_EFFORT = 2_000_000_000
BITS_WORTH_A_RESTART = 1.0
SEARCH_TICKS_PER_ENTRY = 1.0
FEWEST_SEARCH_TICKS = 200_000


def compile_clauses(
    clauses: Clauses, shown: Array, slots: Array, leaves: int, budget: Budget, merge: bool = True
) -> Circuit:
    """A circuit for the sum, over the assignments to `shown` that extend to a model, of their literals' product.

    `slots` gives each literal a leaf's slot, or TRUE if it weighs 1 for good; hidden variables have TRUE.
    Without `merge`, equal literals stay apart and only the search is used, so that every sum is a decision
    with a variable's two leaves on its left.
    """
    circuit = compile_if_cheaper(np.inf, clauses, shown, slots, leaves, budget, merge)
    assert circuit is not None
    return circuit


def compile_if_cheaper(
    price: float, clauses: Clauses, shown: Array, slots: Array, leaves: int, budget: Budget, merge: bool = True
) -> Circuit | None:
    """`compile_clauses`, or None if it does not prove cheaper than the caller's own tables of `price` entries."""
    clauses = clauses.renamed(np.arange(2 * clauses.variables), clauses.variables)
    if merge:
        clauses, shown = with_gates(clauses, shown)
        slots = np.pad(slots, (0, 2 * clauses.variables - len(slots)), constant_values=TRUE)
    occurring = clauses.occurring()
    used, unused = np.flatnonzero(occurring), np.flatnonzero(shown & ~occurring)
    clauses = clauses.renamed(image_of_order(used, clauses.variables), len(used))
    removable = (slots[2 * used] == TRUE) & (slots[2 * used + 1] == TRUE)
    slots = slots.reshape(-1, 2)[np.concatenate([used, unused])].ravel()
    formula = simplify.start(clauses, np.where(shown[used], SHOWN, HIDDEN).astype(np.int8), removable, merge, budget)
    if formula is None:
        nothing = np.zeros(0, np.int32)
        return Circuit(leaves, np.zeros(1, np.int32), nothing, nothing, np.array([FALSE], np.int32))
    effort, cost, spent = simplify.first_effort(clauses), np.inf, 0
    with Progress("Compiling") as progress:
        while True:
            simplify.simplify(formula, merge, min(effort, simplify.most_ticks(clauses)), budget)
            tree = decompose(formula.clauses, formula.roles, effort, budget)
            if cost == np.inf or tree.elimination.cost < cost - BITS_WORTH_A_RESTART:
                attempt, cost = Search(formula, tree, slots, leaves), tree.elimination.cost
                tables = ClauseTables(formula, tree, leaves == 0, budget)
            # The tables' price is known, so the search gets a share of it in which to prove quicker.
            patience = SEARCH_TICKS_PER_ENTRY * min(price, tables.price) + FEWEST_SEARCH_TICKS if merge else np.inf
            effort *= ESCALATION
            while attempt.solver["ticks"] < 3 * effort or effort > MOST_EFFORT:
                if spent >= patience and price < tables.price:
                    return None
                if spent >= patience:
                    return tables.circuit(attempt.outside, attempt.state["slots"], budget)
                before = attempt.solver["ticks"]
                if attempt.advance(int(min(TICKS_PER_CALL, patience - spent + 1)), budget):
                    return attempt.circuit(attempt.state["result"])
                spent += attempt.solver["ticks"] - before
                budget.check_time("compiling", REMEDY)
                progress.update(detail=f"{attempt.state['decisions']:,} decisions, {attempt.state.nbytes >> 20:,} MB")


def is_satisfiable(clauses: Clauses, budget: Budget) -> bool:
    tidy = clauses.renamed(np.arange(2 * clauses.variables), clauses.variables)
    return simplify.solved(tidy, budget) is not None


def _bits(mask: Array, words: int) -> Array:
    padded = np.zeros(64 * words, np.bool_)
    padded[: len(mask)] = mask
    return np.packbits(padded, bitorder="little").view("<i8")


class Search:
    """The arrays of one search, which grow between calls of its kernel."""

    def __init__(self, formula: Simplified, tree: Decomposition, slots: Array, leaves: int) -> None:
        order, variables, everything = tree.order, len(tree.order), formula.clauses.variables
        number = image_of_order(order, everything)
        clauses, roles = formula.clauses.renamed(number, variables), formula.roles[order]
        solver = new_solver(clauses, formula.model.reshape(-1, 2)[order].ravel())
        assert solver is not None
        self.solver, self.leaves = solver, leaves
        self.state = Workspace(components.SEARCH)
        self._lay_out(clauses, roles)
        # The narrower the decomposition is for its size, the more it outweighs the other reasons to split
        # (Korhonen and Järvisalo, "Integrating tree decompositions into decision heuristics", 2021).
        weight = min(1e7, 100 * np.exp(min(50, variables / max(1, tree.width))) / max(1, variables))
        step = weight / max(1, tree.depths.max(initial=0))
        self.state.set(priority=-step * tree.depths - np.arange(variables) / (variables + 1))
        self.edge_margin = len(slots) + 8
        self.state.set(
            solver=solver.address,
            first_node=FIRST_LEAF + leaves,
            edge_room=2 * len(slots) + 2 * self.edge_margin + (1 << 14),
        )
        self.state.allocate(self.state["edge_room"] + 1, "starts left right")
        self.state.allocate(len(slots) + 8, "factors")
        scratch = np.full(len(slots), TRUE, np.int32)
        search.prepare(self.state.address, slots, formula.image, formula.roles, number, scratch)
        self.state["frames"][[search.LITERAL, search.FACTORS]] = -1, self.state["factors_top"]
        self.outside = self.circuit(self.state["factors"][0] if self.state["factors_top"] else TRUE)
        self.cache_limit = 1 << 11
        self.state.set(cache=np.zeros(4 * self.cache_limit, np.int64), cache_mask=2 * self.cache_limit - 1)

    def _lay_out(self, clauses: Clauses, roles: Array) -> None:
        """Number the vertices, link them, and stack the whole formula as the first component."""
        variables, starts, literals = clauses
        variable_words = -(-variables // 64)
        long = np.flatnonzero(np.diff(starts) > 2)
        if len(long):
            long = long[np.argsort(np.maximum.reduceat(literals, starts[:-1])[long], kind="stable")]
        vertices = 64 * variable_words + len(long)
        vertex_of = np.full(len(starts) - 1, -1, np.int32)
        vertex_of[long] = np.arange(64 * variable_words, vertices)
        begins, found = occurrences(*clauses)
        graph = components.link(starts, literals, begins, found, vertex_of, roles, vertices)
        words, state = vertices // 64 + 1, self.state
        state.set(**dict(zip(("rows", "links", "clash_rows", "clashes", "droppable"), graph)))
        state.set(variable_words=variable_words, vertices=vertices, reach=np.diff(begins[::2]))
        state.set(shown=_bits(roles == SHOWN, words), splittable=_bits(roles != HIDDEN, words))
        state.allocate(words, "open mine")
        state.allocate(2 * vertices + 8 * words + 8, "queue")
        state.allocate(2 * variables, "slots either")
        state.allocate(search.FRAME * (variables + 2), "frames")
        self.parts_margin = components.PART_HEADER * variables + 2 * vertices + 8
        state.set(parts_room=4 * self.parts_margin + 4096, parts_top=components.PART_HEADER + 2 * words)
        state.allocate(state["parts_room"], "parts")
        present = np.arange(vertices)
        whole = _bits((present < variables) | (present >= 64 * variable_words), words)
        state["parts"][0] = words
        state["parts"][components.PART_HEADER : state["parts_top"]] = np.stack([np.arange(words), whole], 1).ravel()

    def advance(self, ticks: int, budget: Budget) -> bool:
        """Search for a moment, and tell whether the circuit is finished."""
        state = self.state
        if state["edges"] + self.edge_margin > state["edge_room"]:
            if state["edge_room"] >= MOST_EDGES:
                raise limit_error("circuit-size", "the circuit has outgrown two billion edges", REMEDY)
            room = min(MOST_EDGES, 2 * state["edge_room"])
            while not budget.allows(state.nbytes + 12 * room - 8 * state["edge_room"]):
                room = (room + state["edge_room"]) // 2
                if room < 1.05 * state["edge_room"]:
                    raise budget.out_of_memory("compiling", REMEDY)
            for name, used in (("starts", state["nodes"] + 1), ("left", state["edges"]), ("right", state["edges"])):
                state.grow(name, room + 1, used)
            state.set(edge_room=room)
        if state["parts_top"] + self.parts_margin > state["parts_room"]:
            if not budget.allows(state.nbytes + 16 * state["parts_room"]):
                raise budget.out_of_memory("compiling", REMEDY)
            state.set(parts_room=2 * state["parts_room"])
            state.grow("parts", state["parts_room"], state["parts_top"])
        if state["cached"] > self.cache_limit:
            self._grow_cache(budget)
        return search.advance(state.address, ticks, self.edge_margin, self.parts_margin, self.cache_limit)

    def _grow_cache(self, budget: Budget) -> None:
        """The cache may take a third of the memory. After that, new entries push out old ones."""
        old = self.state["cache"]
        factor = 4 if old.nbytes < 1 << 24 else 2
        if not budget.allows(3 * factor * old.nbytes) or not budget.allows(self.state.nbytes + factor * old.nbytes):
            self.cache_limit = len(old)
            return
        self.cache_limit *= factor
        self.state.set(cache=np.zeros(factor * len(old), np.int64), cache_mask=factor * len(old) // 2 - 1, cached=0)
        for begin in range(0, len(old), 1 << 22):
            components.refill_cache(self.state.address, old[begin : begin + (1 << 22)])

    def circuit(self, slot: int) -> Circuit:
        state, edges = self.state, self.state["edges"]
        starts, root = state["starts"][: state["nodes"] + 1], np.array([slot], np.int32)
        return Circuit(self.leaves, starts, state["left"][:edges], state["right"][:edges], root)
