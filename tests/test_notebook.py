import sys

import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it.
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "pecten")
    shell.display_formatter.active_types = ["text/plain", "text/html"]
    yield shell
    InteractiveShell.clear_instance()


def test_cells_build_on_a_context_and_can_be_run_again(shell):
    shell.run_cell_magic("pecten", "-o graph", "rel edge = {0.5::(1, 2), (2, 3)}")
    for _ in range(2):
        with capture_output() as captured:
            shell.run_cell_magic("pecten", "-c graph", "type far(i32) rel far(c) = edge(1, b), edge(b, c)")
        (shown,) = captured.outputs
        assert "<td>0.5000</td><td>3</td>" in shown.data["text/html"] and "0.5000" in shown.data["text/plain"]
    assert shell.user_ns["graph"].relations() == ["edge"]
    with pytest.raises(UsageError, match="nothing binds"):
        shell.run_cell_magic("pecten", "", "rel a(x)")
