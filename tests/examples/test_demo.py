import gzip
import importlib
import re
import struct
from pathlib import Path

import pytest


@pytest.fixture
def digits(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    module = importlib.import_module("digits")
    monkeypatch.setattr(module, "MIRROR", f"{(tmp_path / 'mirror').as_uri()}/")
    monkeypatch.setattr(module, "DOWNLOADS", tmp_path / "downloads")
    return module


def test_without_mnist_the_demo_says_so_and_still_learns(digits, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["demo.py", "--steps", "120"])
    importlib.import_module("demo").main()
    printed = capsys.readouterr()
    assert "digits of scikit-learn instead" in printed.err
    assert float(re.search(r"([\d.]+)% of 180 sums", printed.out)[1]) > 80


def idx_file(name, labels=(7, 3)):
    if "images" in name:
        return struct.pack(">4i", 0x803, 2, 28, 28) + bytes([255] * 2 * 784)
    return struct.pack(">2i", 0x801, len(labels)) + bytes(labels)


def test_mnist_is_downloaded_once(digits, tmp_path):
    (tmp_path / "mirror").mkdir()
    for name in digits.FILES:
        (tmp_path / "mirror" / f"{name}.gz").write_bytes(gzip.compress(idx_file(name)))
    digits.load(None)
    (tmp_path / "mirror").rename(tmp_path / "gone")
    name, train, test = digits.load(None)
    assert (name, train.images.shape, train.images.max(), test.labels.tolist()) == ("MNIST", (2, 1, 28, 28), 1, [7, 3])


def test_files_unpacked_under_their_stored_names_are_read(digits, tmp_path):
    for name in digits.FILES:
        (tmp_path / name.replace("-idx", ".idx")).write_bytes(idx_file(name))
    assert digits.load(tmp_path)[1].labels.tolist() == [7, 3]


@pytest.mark.parametrize("labels", [(7,), (7, 26)])
def test_labels_that_do_not_fit_the_images_are_refused(digits, tmp_path, labels):
    for name in digits.FILES:
        (tmp_path / name).write_bytes(idx_file(name, labels))
    with pytest.raises(SystemExit, match="one digit for each image"):
        digits.load(tmp_path)


def test_a_named_folder_without_mnist_is_an_error(digits, tmp_path):
    with pytest.raises(SystemExit, match="Name the folder that holds the four MNIST files"):
        digits.load(tmp_path)
