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


def test_mnist_is_downloaded_once(digits, tmp_path):
    (tmp_path / "mirror").mkdir()
    for name in digits.FILES:
        images = struct.pack(">4i", 0x803, 2, 28, 28) + bytes([255] * 2 * 784)
        data = images if "images" in name else struct.pack(">2i", 0x801, 2) + bytes([7, 3])
        (tmp_path / "mirror" / f"{name}.gz").write_bytes(gzip.compress(data))
    digits.load(None)
    (tmp_path / "mirror").rename(tmp_path / "gone")
    name, train, test = digits.load(None)
    assert (name, train.images.shape, train.images.max(), test.labels.tolist()) == ("MNIST", (2, 1, 28, 28), 1, [7, 3])


def test_a_named_folder_without_mnist_is_an_error(digits, tmp_path):
    with pytest.raises(SystemExit, match="Name the folder that holds the four MNIST files"):
        digits.load(tmp_path)
