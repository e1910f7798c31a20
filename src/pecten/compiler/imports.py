"""Reading source files and following their imports."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pecten.errors import CompileError, DataError, Source, Span, compile_error
from pecten.runtime.reading import decoded
from pecten.syntax import nodes as n
from pecten.syntax.parser import parse

MAX_SOURCE_BYTES = 256 << 20
MAX_IMPORT_DEPTH = 100


def read_source(path: str | Path, span: Span | None = None) -> Source:
    """The text of a program's file. `span` is the import that asks for it, which errors point at."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_SOURCE_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise compile_error("cannot-read", f"cannot read {path}: {reason}", span, "check the path") from None
    if len(data) > MAX_SOURCE_BYTES:
        message = f"{path} is larger than {MAX_SOURCE_BYTES >> 20} MiB"
        raise compile_error("too-large", message, span, "load large sets of facts with `@file`")
    try:
        return Source(str(path), decoded(path, data))
    except DataError as error:
        raise CompileError(replace(error.diagnostics[0], span=span)) from None


def with_imports(items: list[n.Item], imported: set[str], within: tuple[Path, ...] = ()) -> Iterator[n.Item]:
    """The items, after those of each file that they import and that is not yet in `imported`."""
    for item in items:
        if isinstance(item, n.Import):
            folder = within[-1].parent if within else Path()
            yield from file_items(folder / item.path, imported, within, item.span)
    yield from items


def file_items(path: Path, imported: set[str], within: tuple[Path, ...] = (), span: Span | None = None) -> list[n.Item]:
    """The items of a file and of its imports, or none if it is in `imported`. `within` are the importing files."""
    source, identity = read_source(path, span), path.resolve()
    if identity in (outer.resolve() for outer in within):
        cycle = " -> ".join(map(str, (*within, path)))
        raise compile_error(
            "import-cycle", f"imports form a cycle: {cycle}", span, "move what they share to a third file"
        )
    if str(identity) in imported:
        return []
    if len(within) >= MAX_IMPORT_DEPTH:
        message = f"imports are nested more than {MAX_IMPORT_DEPTH} deep"
        raise compile_error("too-deep", message, span, "import the files from one place")
    imported.add(str(identity))
    return list(with_imports(parse(source), imported, (*within, path)))
