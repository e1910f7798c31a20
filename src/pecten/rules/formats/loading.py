"""Rules from a file of either kind that holds them."""

import os
from typing import TypeAlias

from pecten.errors import data_error
from pecten.rules.formats.anyburl import parse_rules
from pecten.rules.ruleset import RuleSet
from pecten.rules.store import read_store
from pecten.runtime.archives import is_archive
from pecten.runtime.entry_points import entry_point
from pecten.runtime.files import FilePath
from pecten.runtime.reading import decoded, read_whole

RuleSource: TypeAlias = RuleSet | FilePath


@entry_point
def load(path: FilePath) -> RuleSet:
    """Read a rule store, or a rule file of AnyBURL's."""
    content = read_whole(path)
    if is_archive(content):
        return RuleSet(**vars(read_store(path, content)))
    return parse_rules(decoded(path, content), path)


def as_rules(source: RuleSource) -> RuleSet:
    """The rules themselves, or those of the file that `source` names."""
    if isinstance(source, RuleSet):
        return source
    if not isinstance(source, str | os.PathLike):
        raise data_error("bad-rules", f"expected rules, found a {type(source).__name__}", "give a RuleSet or a path")
    return load(source)
