"""Programs that combine features. In meaning/*.txt, `== name [provenance]` starts a case and `>` an expected line."""

import re
from pathlib import Path

import pytest

from tests.programs import printed

CASES = {
    f"{path.stem}/{header.split()[0]}": (body, *header.split()[1:])
    for path in sorted(Path(__file__).with_name("meaning").glob("*.txt"))
    for header, body in re.findall(r"^== (.*)\n((?:(?!== ).*\n)*)", path.read_text("utf-8"), re.MULTILINE)
}


def rounded(line):
    return re.sub(r"\d\.\d+(?=::)", lambda number: f"{round(float(number[0]), 6):g}", line)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_program_gives_its_relations(case):
    body, *provenance = case
    expected = re.findall(r"^> (.*)$", body, re.MULTILINE)
    found = {line.split(": {")[0]: rounded(line) for line in printed(re.sub(r"(?m)^> .*$", "", body), *provenance)}
    assert expected
    assert [found.get(line.split(": {")[0]) for line in expected] == expected
