"""Runs the examples of README.md and docs/. Each page has one Python namespace, and a folder with examples/ in it.

| Fence | What happens |
|---|---|
| any with `title="name"` | saved under that name; an `scl` one is compiled too |
| `scl` | run by `pecten run` |
| `python` | executed |
| `output` | compared with what the `scl` or `python` block before it printed |
| `pycon` | run as a doctest |
| `console` | each `$ pecten …` or `$ cat …` is run, and compared with the lines under it if there are any |
| any other, or one with `skip` | not run |

In expected output, `...` matches anything.
"""

import doctest
import io
import re
import shlex
import shutil
import warnings
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

from pecten.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def command_output(arguments, expected):
    """Standard error counts only where the page shows a warning or an error."""
    both, errors = io.StringIO(), io.StringIO()
    shown = re.search(r"^\[(Error|Warning|Note)\]", expected, re.MULTILINE)
    with redirect_stdout(both), redirect_stderr(both if shown else errors):
        status = main(arguments)
    assert status == ("[Error]" in expected), both.getvalue() + errors.getvalue()
    return both.getvalue()


def compare(expected, found, where):
    if expected.strip():
        assert doctest.OutputChecker().check_output(expected, found, FLAGS), f"{where} printed:\n{found}"


def run_console(text, where):
    for command, expected in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
        program, *arguments = shlex.split(command.replace("\\\n", " "), comments=True)
        assert program in ("pecten", "cat"), f"{where}: use an `sh` fence for `{program}`"
        found = Path(*arguments).read_text("utf-8") if program == "cat" else command_output(arguments, expected)
        compare(expected, found, f"{where}, `{command}`")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    source, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    blocks = list(FENCE.finditer(source))
    for block, following in zip(blocks, [*blocks[1:], None]):
        (language, info, text), line = block.groups(), source.count("\n", 0, block.start()) + 1
        where, title = f"{page.name}:{line}", re.search(r'title="(.+?)"', info)
        expected = following[3] if following and following[1] == "output" else ""
        if title:
            Path(title[1]).write_text(text, "utf-8")
        if "skip" in info.split():
            continue
        if language == "scl":
            name = title[1] if title else "example.scl"
            Path(name).write_text(text, "utf-8")
            compare(expected, command_output(["check" if title and not expected else "run", name], expected), where)
        elif language == "python" and not title:
            with redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings():
                exec(compile("\n" * line + text, str(page), "exec"), namespace)
            compare(expected, printed.getvalue(), where)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), line)
            test.globs, report = namespace, []
            failed = doctest.DocTestRunner(optionflags=FLAGS).run(test, out=report.append, clear_globs=False).failed
            assert not failed, "".join(report)
        elif language == "console":
            run_console(text, where)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(
        r"\]\((?!\w+:)([^)#\s]+)[^)]*\)", re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text("utf-8")))
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []
