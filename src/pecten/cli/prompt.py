"""The loop behind `pecten repl`."""

import re
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from pecten.compiler.aggregators import AGGREGATORS
from pecten.context.results.printing import FORMATS
from pecten.context.session import Session, is_unfinished
from pecten.errors import PectenError, PectenWarning
from pecten.runtime.entry_points import entry_point
from pecten.runtime.reading import decoded
from pecten.syntax.tokens import RESERVED

COMMANDS = {
    ":relations": "list the relations and their types",
    ":undo": "take back the last entry",
    ":help": "show this",
    ":quit": "leave; so does Ctrl-D",
}
HELP = """\
Type items as in a file: `rel edge = {(1, 2)}`, `import "rules.scl"`, `query edge`.
A lone name or atom, such as `edge(1, x)`, is a query. An unfinished item goes on in the next line.
Tab completes, Up recalls, Alt-Enter breaks a line, and Ctrl-C stops a query.
""" + "\n".join(f"{name:12}{effect}" for name, effect in COMMANDS.items())


def converse(session: Session, form: str) -> None:
    """Answer entries until the user leaves. `form` names the format of the answers."""
    warnings.simplefilter("always", PectenWarning)
    read = _terminal(session) if sys.stdin.isatty() and sys.stdout.isatty() else _piped
    while True:
        try:
            text = read().strip()
            if text in (":quit", ":q") or (text in ("quit", "exit") and not session.ctx.has_relation(text)):
                return
            _respond(session, text, form)
        except EOFError:
            return
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
        except PectenError as error:
            for diagnostic in error.diagnostics:
                click.echo(f"[Error] {diagnostic}", err=True)


@entry_point
def _respond(session: Session, text: str, form: str) -> None:
    if text == ":relations":
        program = session.ctx.knowledge.program
        for name in sorted(session.ctx.relations(include_hidden=True)):
            click.echo(f"{name}({', '.join(map(str, program.kinds_of(name)))})")
    elif text == ":undo":
        click.echo("Undone." if session.undo() else "There is nothing to undo.")
    elif text[:1] == ":" and text[1:2] != "-":
        click.echo(HELP)
    elif text and (relations := session.enter(text)):
        sys.stdout.writelines(FORMATS[form](relations))
        sys.stdout.flush()


def _goes_on(text: str) -> bool:
    return not text.endswith("\n") and is_unfinished(text)  # An empty line ends any entry.


def _piped() -> str:
    if not (text := _next_line()):
        raise EOFError
    text = text.removesuffix("\n")
    while _goes_on(text) and (line := _next_line()):
        text += "\n" + line.removesuffix("\n")
    return text


def _next_line() -> str:
    """Piped text is UTF-8, as a file is, whatever the locale."""
    return decoded("standard input", sys.stdin.buffer.readline())


def _words(session: Session) -> Iterator[str]:
    symbols = session.ctx.knowledge.program.symbols
    yield from (name for name in session.ctx.relations(include_hidden=True) if name.isidentifier())
    yield from (*symbols.named_constants, *symbols.constructors, *symbols.type_names, *symbols.library.predicates)
    yield from (f"${name}" for name in symbols.library.functions)
    yield from (*sorted(RESERVED), "observe", *AGGREGATORS, *COMMANDS)


def _terminal(session: Session) -> Callable[[], str]:
    from prompt_toolkit import PromptSession, completion, history, key_binding

    keys = key_binding.KeyBindings()

    @keys.add("enter")
    def _(event: key_binding.KeyPressEvent) -> None:
        buffer = event.current_buffer
        if _goes_on(buffer.text):
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
    path = Path(click.get_app_dir("pecten"), "history")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("a").close()
        path.chmod(0o600)
        past: history.History = history.FileHistory(path)
    except OSError:
        past = history.InMemoryHistory()
    words = completion.WordCompleter(
        lambda: list(dict.fromkeys(_words(session))), pattern=re.compile(r"(\w+[$:]?|[$:])")
    )
    click.echo("pecten. Type :help for help, or Ctrl-D to leave.")
    return PromptSession[str](
        "scl> ",
        multiline=True,
        prompt_continuation="...> ",
        key_bindings=keys,
        history=past,
        completer=words,
        complete_while_typing=False,
    ).prompt
