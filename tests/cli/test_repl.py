import io
import os
import sys

import pexpect

from pecten.cli import main

UP, CTRL_C = "\x1b[A", "\x03"


def test_through_a_terminal(tmp_path):
    environment = {**os.environ, "XDG_CONFIG_HOME": str(tmp_path), "HOME": str(tmp_path), "TERM": "xterm"}
    environment["PROMPT_TOOLKIT_NO_CPR"] = "1"

    def start():
        return pexpect.spawn(sys.executable, ["-m", "pecten", "repl"], env=environment, encoding="utf-8", timeout=120)

    def enter(keys, *answers):
        terminal.expect_exact("\x1b[?2004h")  # A new prompt reads the keyboard.
        terminal.expect_exact("scl>")
        terminal.send(keys)
        for answer in answers:
            terminal.expect_exact(answer)

    with start() as terminal:
        enter("rel edges = {(1, 2),\r", "...>")
        terminal.send("(2, 3)}\r")
        enter("rel bad(x) = edges(y, _)\r", "nothing binds the variable `x`")
        enter("rel half(" + CTRL_C, "Interrupted")
        enter("edg\t", "es")
        terminal.send("(2, x)\r")
        terminal.expect_exact("edges(2, x): {(2, 3)}")
        enter("rel again(1) query again\r", "again: {(1)}")
        enter("\x04")
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 0
    with start() as terminal:
        enter(UP, "query again")
        terminal.send("\r")
        terminal.expect_exact("again: {(1)}")


def test_an_observation_holds_until_it_is_undone(monkeypatch, capsys):
    lines = ["rel a = {0.5::1; 0.5::2} rel observe(7)", "observe not a(", "1)", "a(2)", ":undo", "a(2)", "observe"]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(lines).encode())))
    assert main(["repl"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "a(2): {1::(2)}",
        "Undone.",
        "a(2): {0.5::(2)}",
        "observe: {1::(7)}",
    ]


def test_through_a_pipe(monkeypatch, capsys):
    lines = ["rel a = {1,", "2}", "rel b(x) = a(x)", "and x > 1", "query b", "rel a(3) = not b(3)", "query nope"]
    lines += ["rel 0.5::a(4)", "b", ":undo", "b", ":relations"]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\r\n".join(lines).encode("utf-8-sig")), "cp1252"))
    assert main(["repl"]) == 0
    out, err = capsys.readouterr()
    assert out.splitlines() == ["b: {(2)}", "b: {1::(2), 0.5::(4)}", "Undone.", "b: {(2)}", "a(i32)", "b(i32)"]
    assert err.count("[Error]") == 2
