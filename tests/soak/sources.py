"""Places other than the text and plain lists that hold some facts of one relation. Most can change between runs."""

import csv
import gzip
import weakref
from functools import partial
from pathlib import Path

import pyarrow
import pyarrow.parquet

import pecten
from tests.oracles.model import listed
from tests.soak.callbacks import PLAIN_TYPES, as_callback, random_options
from tests.soak.contexts import elements, register
from tests.soak.judge import as_input

_SOURCES = weakref.WeakValueDictionary()  # A callback finds its source here, so that a pickled one does too.


class Source:
    """It holds `facts`, which are some of those that it was offered. `text` goes into the program."""

    is_copied = False  # Whether a pickle or a deep copy keeps the facts as they are then.
    declares = False  # Whether `text` declares the relation itself.

    def __init__(self, trial, offered, folder):
        self.trial, self.rng, self.folder = trial, trial.rng, folder
        self.relation = offered[0].relation
        self.kinds = trial.program.columns[self.relation]
        self.variables = [f"c{column}" for column in range(len(self.kinds))]
        self.facts = self.taken = self.take(offered)
        _SOURCES[id(self)] = self

    def take(self, offered):
        return offered

    def rows(self):
        return [as_input(fact.row, self.kinds) for fact in self.facts]

    def copying_rule(self, body):
        return f"rel {self.relation}({listed(self.variables)}) = {body}"

    def before_text(self, ctx):
        pass

    def after_text(self, ctx):
        pass

    def change(self):
        """Hold some of the first facts, with other probabilities."""
        kept = [fact for fact in self.taken if self.rng.random() < 0.7] or self.taken[:1]
        self.facts = list(map(self._reweighed, kept))

    def _reweighed(self, fact):
        return fact._replace(probability=fact.probability and round(fact.probability * self.rng.uniform(0.3, 1), 6))


class File(Source):
    """Its facts are independent, and all have tags or none has."""

    is_copied = True

    def take(self, offered):
        lone = [fact for fact in offered if fact.group is None and self.kinds]
        return [fact for fact in lone if (fact.probability is None) == (lone[0].probability is None)]

    def before_text(self, ctx):
        self.path = Path(self.folder, self.relation + self.rng.choice([".csv", ".csv", ".csv.gz", ".parquet"]))
        self.declares = self.relation not in self.trial.written.demands
        name = self.relation if self.declares else f"file_{self.relation}"
        columns = listed(map("{}: {}".format, self.variables, self.kinds))
        self.text = f'@file("{self.path.as_posix()}") type {name}({columns})'
        self.text += "" if self.declares else "\n" + self.copying_rule(f"{name}({listed(self.variables)})")
        self._write()

    def change(self):
        super().change()
        self._write()

    def table(self):
        """By the column. They are in any order if `text` declares their names."""
        columns = dict(zip(self.variables, map(list, zip(*self.rows()))))
        if self.facts[0].probability is not None:
            columns["probability"] = [fact.probability for fact in self.facts]
        return dict(self.rng.sample([*columns.items()], len(columns))) if self.text else columns

    def arrow_table(self):
        """Arrow has no type for some integers, and text is read as a file's cell is."""
        wide = {name for name, kind in zip(self.variables, self.kinds) if kind in ("u64", "usize", "i128", "u128")}
        return pyarrow.table({name: list(map(str, own)) if name in wide else own for name, own in self.table().items()})

    def _write(self):
        if self.path.suffix == ".parquet":
            return pyarrow.parquet.write_table(self.arrow_table(), self.path)
        with (gzip.open if self.path.suffix == ".gz" else open)(self.path, "wt", encoding="utf-8", newline="") as file:
            table = self.table()
            csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows([table, *zip(*table.values())])


class Frame(File):
    text = ""

    def before_text(self, ctx):
        pass

    def after_text(self, ctx):
        table = self.arrow_table()
        ctx.add_facts(self.relation, table.to_pandas() if self.rng.random() < 0.5 else table)

    def change(self):
        pass


def _answer(source, *arguments):
    return _SOURCES[source].answer(*arguments)


class Function(Source):
    """One function for each column gives the cells of the certain facts, by their numbers."""

    def take(self, offered):
        return [fact for fact in offered if fact.probability is None and self.kinds and {*self.kinds} <= PLAIN_TYPES]

    def before_text(self, ctx):
        names = [f"cell_{self.relation}_{column}" for column in range(len(self.kinds))]
        for column, (name, kind) in enumerate(zip(names, self.kinds)):
            options = random_options(self.rng, may_be_pure=False)
            call = as_callback(partial(_answer, id(self), column), options)
            register(ctx, pecten.foreign_function(call, name=name, arg_types=["i32"], ret_type=kind, **options))
        cells = (f"{variable} == ${name}(number)" for variable, name in zip(self.variables, names))
        self.text = self.copying_rule(f"number in 0..{len(self.taken)}, {listed(cells)}")

    def answer(self, column, number):
        return self.rows()[number][column] if number < len(self.facts) else None


class Predicate(Source):
    """Its rows differ, since a predicate's answers are a set."""

    def take(self, offered):
        rows = [fact.row for fact in offered]
        return offered if len(set(rows)) == len(rows) and "Tree" not in self.kinds else []

    def before_text(self, ctx):
        name, options = f"given_{self.relation}", random_options(self.rng, may_be_pure=False)
        self.is_exclusive = any(fact.group is not None for fact in self.taken)
        self.is_tagged = any(fact.probability is not None for fact in self.taken)
        options["tag_type"] = pecten.exclusive_prob if self.is_exclusive else float if self.is_tagged else None
        call = as_callback(partial(_answer, id(self)), options)
        types = {"input_arg_types": ["i32"], "output_arg_types": self.kinds}
        register(ctx, pecten.foreign_predicate(call, name=name, **types, **options))
        self.text = self.copying_rule(f"{name}({listed([0, *self.variables])})")

    def answer(self, _):
        tags = [fact.probability for fact in self.facts]
        if self.is_exclusive:
            groups = [100 + place if fact.group is None else fact.group for place, fact in enumerate(self.facts)]
            tags = [tag and (tag, group) for tag, group in zip(tags, groups)]
        return list(zip(tags, self.rows())) if self.is_tagged else self.rows()


class TensorValues(Source):
    """Each fact is a tensor. Its length, or else its content, is the number of the fact's row."""

    def before_text(self, ctx):
        held, rows = f"held_{self.relation}", f"rows_{self.relation}"
        name, options = f"number_{self.relation}", random_options(self.rng)
        number = self.rng.choice(["tensor_shape(t, 0, n)", "tensor_shape(t + t, 0, n)", f"n == ${name}($dot(t, t))"])
        call = as_callback(round_tensor, options)
        register(ctx, pecten.foreign_function(call, name=name, arg_types=["Tensor"], ret_type="i64", **options))
        self.text = f"type {held}(Tensor), {rows}({listed(['i64', *self.kinds])})\n"
        self.text += self.copying_rule(f"{held}(t), {number}, {rows}({listed(['n', *self.variables])})")

    def after_text(self, ctx):
        import torch

        given, groups = elements(self.trial, self.facts)
        tensors = [(torch.ones(number + 1),) for number in range(len(given))]
        tagged = tensors if groups is None else [(tag, tensor) for (tag, _), tensor in zip(given, tensors)]
        ctx.add_facts(f"held_{self.relation}", tagged, groups)
        numbered = [(number + 1, *row) for number, row in enumerate(self.rows())]
        ctx.add_facts(f"rows_{self.relation}", numbered if groups is None else [(None, row) for row in numbered])

    def change(self):
        pass


def round_tensor(tensor):
    return round(tensor.item())


class Parameters(Source):
    """The tags are the elements of a parameter, which changes in place as under an optimiser."""

    is_copied, text = True, ""

    def take(self, offered):
        return [fact for fact in offered if fact.probability is not None]

    def after_text(self, ctx):
        import torch

        given, groups = elements(self.trial, self.facts)
        self.parameter = torch.nn.Parameter(torch.tensor([tag for tag, _ in given], dtype=torch.float64))
        ctx.add_facts(self.relation, [(self.parameter[place], row) for place, (_, row) in enumerate(given)], groups)

    def change(self):
        import torch

        self.facts = list(map(self._reweighed, self.taken))
        with torch.no_grad():
            self.parameter[:] = torch.tensor([fact.probability for fact in self.facts], dtype=torch.float64)
