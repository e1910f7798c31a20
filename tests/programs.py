"""Running program text in tests."""

import warnings

import pytest

import pecten
from pecten.context.results.printing import relation_line


def evaluated(text, provenance="unit", **options):
    ctx = pecten.Context(provenance, **options)
    ctx.add_program(text)
    ctx.run()
    return ctx


def printed(text, provenance="unit"):
    """What `pecten run` prints, as a list of lines."""
    with warnings.catch_warnings(action="ignore"):
        ctx = evaluated(text, provenance, k=1000)
    return [relation_line(ctx.relation(name)) for name in ctx.output_relations()]


def errors_of(text):
    with pytest.raises(pecten.PectenError) as caught, warnings.catch_warnings(action="ignore"):
        evaluated(text)
    return caught.value.diagnostics


def warnings_of(text):
    with warnings.catch_warnings(record=True, action="always") as caught:
        evaluated(text)
    return [each.message.args[0] for each in caught if isinstance(each.message, pecten.PectenWarning)]
