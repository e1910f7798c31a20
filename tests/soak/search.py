"""Runs the trials of a range of seeds, and shrinks those that fail."""

import faulthandler
import gc
import itertools
import signal
import sys
import traceback
from collections import Counter
from dataclasses import replace

from tests.oracles.model import Aggregate, Atom, Either, nodes
from tests.oracles.values import Undecidable
from tests.soak.judge import Fault, Hang
from tests.soak.trials import Trial

CPU_SECONDS = 5


def start_worker():
    faulthandler.enable()
    gc.set_threshold(200_000)  # Each full collection would walk all of PyTorch and Numba.


def _out_of_time(*_):
    frames = (frame for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top))
    if not any(frame.f_globals.get("__name__") == "numba.core.dispatcher" for frame in frames):  # It is compiling.
        raise Hang


def fault_of(trial, seconds=CPU_SECONDS):
    """(kind, details), or None."""
    signal.signal(signal.SIGPROF, _out_of_time)
    signal.setitimer(signal.ITIMER_PROF, seconds, seconds)
    try:
        return trial.run()
    except Undecidable:
        raise
    except Hang:
        return "hang", f"no result in {seconds} seconds, at\n{traceback.format_exc(-4)}"
    except Fault as fault:
        return fault.args
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        code = error.diagnostics[0].code if hasattr(error, "diagnostics") else place.name
        return f"{type(error).__name__} ({code})", "".join(traceback.format_exception(error, limit=-4))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _without_each(items):
    return [items[:place] + items[place + 1 :] for place in reversed(range(len(items)))]


def _simpler_rules(rule):
    yield from [rule._replace(probability=None)] * (rule.probability is not None)
    yield from (rule._replace(other_heads=(), weights=()) for _ in rule.other_heads[:1])
    # Whether a quantifier's groups are bound outside it decides what it means.
    keyed = any(isinstance(each, Aggregate) and each.keys and each.results is None for each in rule.body)
    yield from (rule._replace(body=body) for body in _without_each(rule.body) if body and not keyed)
    for place, literal in enumerate(rule.body):
        for branch in literal.branches if isinstance(literal, Either) else ():
            yield rule._replace(body=rule.body[:place] + branch + rule.body[place + 1 :])


def _smaller(program):
    for number, layer in reversed([*enumerate(program.layers)]):
        layers = _without_each(layer)
        layers += [[*layer[:i], each, *layer[i + 1 :]] for i, rule in enumerate(layer) for each in _simpler_rules(rule)]
        for each in layers:
            layers = [*program.layers[:number], each, *program.layers[number + 1 :]]
            yield replace(program, layers=layers, undeclared=frozenset())
    yield from (replace(program, facts=facts) for facts in _without_each(program.facts))
    used = {
        each.relation
        for each in [*nodes(program.rules), *program.facts]
        if isinstance(each, Atom) or each in program.facts
    }
    for name in program.columns.keys() - used - {"e0"}:
        yield replace(program, columns={other: kinds for other, kinds in program.columns.items() if other != name})


def shrunk(trial, fault):
    """A trial with the same kind of fault, from whose program nothing more can be taken."""
    while fault[0] != "hang":
        for program in _smaller(replace(trial.program, queries=())):
            candidate = Trial(trial.seed, trial.family, program)
            try:
                found = fault_of(candidate)
            except Undecidable:
                continue
            if found and found[0] == fault[0]:
                trial, fault = candidate, found
                break
        else:
            break
    return trial, fault


def search(seeds, shrink=True):
    """Counts, and a report for each fault. A seed whose program cannot be judged gets another."""
    counts, reports = Counter(), []
    for seed in seeds:
        for attempt in itertools.count():
            try:
                fault = fault_of(trial := Trial.of(seed, attempt))
                break
            except Undecidable as reason:
                counts[f"replaced: {reason}"] += 1
        counts.update(["programs", f"family: {trial.family}", f"path: {trial.path.__name__}"])
        counts.update([*(f"rewrite: {name}" for name in trial.rewrites), *["path: lowered thresholds"] * trial.lowered])
        counts.update(trial.notes)
        counts["programs with weighted alternatives"] += any(rule.weights for rule in trial.program.rules)
        counts["path: as if large"] += trial.as_if_large
        counts.update({"derived tuples": trial.judged, "derived tuples with a tag other than 1": trial.uncertain})
        counts.update(
            {"programs that derive nothing": not trial.judged, "programs with evidence": bool(trial.observed)}
        )
        if fault:
            counts[f"fault: {fault[0]}"] += 1
            trial, fault = shrunk(trial, fault) if shrink else (trial, fault)
            reports.append(f"Seed {seed}: {fault[0]}: {fault[1]}\n{trial}\n")
    return counts, reports
