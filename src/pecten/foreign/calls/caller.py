"""Calls to a user's function or predicate: one at a time, in batches or in threads, and with kept results."""

import contextvars
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, TypeAlias

from pecten.errors import Diagnostic, LimitError, data_error, plural, warn
from pecten.foreign.calls.answers import AnswerForm, snapshot
from pecten.foreign.calls.failures import described, failure_rule
from pecten.foreign.calls.result_cache import MISSING, ResultCache
from pecten.runtime.progress import Progress
from pecten.runtime.threads import split
from pecten.values import types as t

Arguments: TypeAlias = tuple[Any, ...]
Meter: TypeAlias = Callable[[int], None]  # Hears how many rows have arrived, and raises if they are too many.

ROWS_AT_ONCE = 1024


@dataclass(frozen=True, slots=True)
class _Raised:
    """An exception in place of a result, so that the thread of the run can judge and report it."""

    error: Exception


class Caller:
    """Calls `func` as its decorator's options say. `form` is None for a function."""

    def __init__(
        self,
        func: Callable[..., Any],
        subject: str,
        form: AnswerForm | None,
        *,
        suppress_warning: bool,
        batched: bool,
        pure: bool,
        workers: int,
    ) -> None:
        if type(workers) is not int or workers < 1:
            raise data_error("bad-callback", f"{subject} cannot have {workers!r} workers", "give a number from 1 up")
        self.func = func
        self.subject = subject
        self.form = form
        self.suppress_warning = suppress_warning
        self.batched = batched
        self.pure = pure
        self.workers = workers
        self._is_failure = failure_rule(batched, pure)
        self._cache = ResultCache()

    def results(self, calls: list[Arguments], kinds: Sequence[t.Type], meter: Meter) -> list[Any]:
        """For each call in order: the function's value, the list of the predicate's answers, or None if it failed.

        `kinds` are the types of the arguments.
        """
        # An entity's number belongs to one run, and a tensor can change in place.
        if not self.pure or t.ENTITY in kinds or t.TENSOR in kinds:
            return list(self._computed(calls, meter))
        types = tuple(kind.bit for kind in kinds)
        results = [self._cache.get(types, arguments) for arguments in calls]
        missing = [place for place, result in enumerate(results) if result is MISSING]
        for number, result in enumerate(self._computed([calls[place] for place in missing], meter)):
            self._refuse_gradient(result)
            place = missing[number]
            results[place] = result
            self._cache.put(types, calls[place], result)
        return results

    def reject(self, reason: str) -> None:
        """Report a result that does not fit the declared types, and so is dropped."""
        self._warn(f"gave a result that was dropped: {reason}", "give values of the declared types")

    def _warn(self, problem: str, hint: str) -> None:
        if not self.suppress_warning:
            warn(Diagnostic("callback-failed", f"{self.subject} {problem}", None, hint))

    def _computed(self, calls: list[Arguments], meter: Meter) -> Iterator[Any]:
        if not calls:
            return
        if self.batched:
            batches = [calls[part.start : part.stop] for part in split(len(calls), self.workers)]
            outcomes: Any = chain.from_iterable(_mapped(partial(self._call_batch, meter), batches, self.workers))
        else:
            outcomes = _mapped(partial(self._call_one, meter), calls, self.workers)
        with Progress(f"Calling {self.subject}", total=len(calls)) as progress:
            for done, outcome in enumerate(outcomes, 1):
                progress.update(done)
                if type(outcome) is _Raised:
                    self._report(outcome.error)
                    yield None
                elif self.form:
                    yield self.form.read(outcome, self.reject)
                else:
                    yield outcome

    def _call_one(self, meter: Meter, arguments: Arguments) -> Any:
        try:
            result = self.func(*arguments)
            return _listed(result, meter) if self.form else result
        except Exception as error:
            return _Raised(error)

    def _call_batch(self, meter: Meter, batch: list[Arguments]) -> list[Any]:
        count = len(batch)
        try:
            results = list(islice(self.func(batch), count + 1))
            if self.form:
                results = [_listed(answers, meter) for answers in results]
        except Exception as error:
            return [_Raised(error)]
        if len(results) != count:
            given = "more results" if len(results) > count else plural(len(results), "result")
            message = f"{self.subject} is batched, and gave {given} for {plural(count, 'tuple')} of arguments"
            raise data_error("bad-callback", message, "return a list with one entry for each, and None for no result")
        return results

    def _report(self, error: Exception) -> None:
        if isinstance(error, LimitError | MemoryError):
            raise error
        if not self._is_failure(error):
            hint = "to drop a derivation instead, catch the error and return None"
            raise data_error("callback-failed", f"{self.subject} failed: {described(error)}", hint) from error
        self._warn(
            f"failed, so it derives nothing: {described(error)}", "pass `suppress_warning=True` if that is meant"
        )

    def _refuse_gradient(self, result: Any) -> None:
        if isinstance(result, tuple | list):
            for part in result:
                self._refuse_gradient(part)
        elif getattr(result, "requires_grad", False):
            message = f"{self.subject} is declared pure, but gave a tensor that needs a gradient"
            hint = "remove `pure=True` if its model learns; if not, call the model under `torch.no_grad()`"
            raise data_error("bad-callback", message, hint)


def _listed(answers: Any, meter: Meter) -> list[Any]:
    """A generator may be endless, so it is read in pieces, and the meter hears of each that is full."""
    pending = map(snapshot, () if answers is None else answers)
    found = piece = list(islice(pending, ROWS_AT_ONCE))
    while len(piece) == ROWS_AT_ONCE:
        meter(ROWS_AT_ONCE)
        piece = list(islice(pending, ROWS_AT_ONCE))
        found += piece
    return found


def _mapped(work: Callable[[Any], Any], jobs: list[Any], workers: int) -> Iterator[Any]:
    """`map(work, jobs)`, with up to `workers` jobs under way at a time."""
    if workers == 1 or len(jobs) == 1:
        yield from map(work, jobs)
        return
    # The run's own pool has one thread for each core, while these threads mostly wait.
    pool = ThreadPoolExecutor(workers, "pecten-callback", _grad_mode_setter())
    try:
        futures = [pool.submit(contextvars.copy_context().run, work, job) for job in jobs]
        for future in futures:
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _grad_mode_setter() -> Callable[[], object] | None:
    """`torch.no_grad()` holds for one thread only, so each worker takes it over from this one."""
    torch = sys.modules.get("torch")
    if torch is None:
        return None
    return partial(torch.set_grad_enabled, torch.is_grad_enabled())
