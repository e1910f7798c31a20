import gzip
import io
import zipfile

import numpy as np
import pytest

import pecten
from pecten import counting, rules
from pecten.runtime import reading

READERS = [counting.load, counting.load_evidence, rules.load, rules.read_triples, rules.read_rankings]


@pytest.mark.parametrize("read", READERS)
def test_a_huge_file_is_refused_without_being_read(read, tmp_path):
    with open(tmp_path / "sparse", "wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(pecten.PectenError, match=r"too large|more than the limit"):
        read(tmp_path / "sparse")


def test_what_unpacks_to_more_than_fits_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr(reading, "available_memory", lambda: 1 << 20)
    (tmp_path / "gz").write_bytes(gzip.compress(bytes(1 << 20)))
    with zipfile.ZipFile(tmp_path / "zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("rules.json", bytes(1 << 20))
    for read in (counting.load, rules.load):
        for name in ("gz", "zip"):
            with pytest.raises(pecten.LimitError, match="too large to read in the 1 MB"):
                read(tmp_path / name)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["circuit", "rules"])
def test_stored_files_run_no_code(name, tmp_path):
    stored = (
        counting.Formula.cnf([[1]]).compile() if name == "circuit" else rules.parse_rules("2 1 .5 h(X,Y) <= p(X,Y)")
    )
    stored.save(tmp_path / "whole")
    np.save(pickled := io.BytesIO(), np.array([Trap(tmp_path / "sprung")]), allow_pickle=True)
    with zipfile.ZipFile(tmp_path / "whole") as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    for target in members:
        with zipfile.ZipFile(tmp_path / "trap", "w") as archive:
            for member, content in members.items():
                archive.writestr(member, pickled.getvalue() if member == target else content)
        with pytest.raises(pecten.DataError, match=r"damaged|not a whole"):
            (counting.load if name == "circuit" else rules.load)(tmp_path / "trap")
    assert not (tmp_path / "sprung").exists()
