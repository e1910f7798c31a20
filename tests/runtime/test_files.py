import pytest

from pecten.errors import DataError
from pecten.runtime.files import atomic_write


def test_a_failed_write_leaves_the_earlier_file_and_no_draft(tmp_path):
    path = tmp_path / "rules"
    path.write_bytes(b"earlier")
    with pytest.raises(DataError, match="No space left"), atomic_write(path) as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"earlier"]


def test_a_write_keeps_the_mode_and_follows_a_link(tmp_path):
    path, link = tmp_path / "private", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)
