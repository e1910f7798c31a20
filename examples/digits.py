"""Handwritten digits for the examples: MNIST (LeCun, Cortes and Burges; CC BY-SA 3.0), or scikit-learn's digits."""

import gzip
import sys
import urllib.request
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

MIRROR = "https://ossci-datasets.s3.amazonaws.com/mnist/"
DOWNLOADS = Path(__file__).parents[1] / "data" / "mnist"
FILES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")
_REMEDY = "Name the folder that holds the four MNIST files."


class Digits(NamedTuple):
    images: torch.Tensor  # [n, 1, 28, 28], from 0 to 1
    labels: torch.Tensor


def load(folder: Path | None) -> tuple[str, Digits, Digits]:
    """(name, training set, test set) from `folder`, else from a download, else from scikit-learn."""
    if folder is None:
        try:
            folder = _download()
        except OSError as error:
            print(f"MNIST could not be downloaded ({error}), and no folder was named.", file=sys.stderr)
            print("Training on the 1,797 real digits of scikit-learn instead.", file=sys.stderr)
            return _from_scikit_learn()
    return "MNIST", _read_digits(folder, *FILES[:2]), _read_digits(folder, *FILES[2:])


def by_split(folder: Path | None) -> tuple[str, dict[str, Digits]]:
    """As `load`, with the last twelfth of the training set (5,000 of MNIST) kept for validation."""
    name, (images, labels), test = load(folder)
    cut = len(labels) - len(labels) // 12
    train, validation = Digits(images[:cut], labels[:cut]), Digits(images[cut:], labels[cut:])
    return name, {"train": train, "validation": validation, "test": test}


def _download() -> Path:
    for name in (f"{stem}.gz" for stem in FILES):
        if not (DOWNLOADS / name).exists():
            print(f"Downloading {name}", file=sys.stderr)
            with urllib.request.urlopen(MIRROR + name, timeout=20) as response:
                data = response.read()
            DOWNLOADS.mkdir(parents=True, exist_ok=True)
            partial = DOWNLOADS / f"{name}.part"  # So that an interrupted run leaves no damaged file behind.
            partial.write_bytes(data)
            partial.replace(DOWNLOADS / name)
    return DOWNLOADS


def _read_digits(folder: Path, *names: str) -> Digits:
    images, labels = (_read_idx(folder, name) for name in names)
    if labels.dim() != 1 or images.shape != (len(labels), 28, 28) or (labels > 9).any():
        sys.exit(f"{' and '.join(names)} in {folder} do not give one digit for each image of 28 by 28.\n{_REMEDY}")
    return Digits(images[:, None] / 255, labels.long())


def _read_idx(folder: Path, name: str) -> torch.Tensor:
    # Some tools unpack `train-images-idx3-ubyte.gz` under the name stored in it, `train-images.idx3-ubyte`.
    plain = [path for path in (folder / name, folder / name.replace("-idx", ".idx")) if path.is_file()]
    try:
        data = plain[0].read_bytes() if plain else gzip.decompress((folder / f"{name}.gz").read_bytes())
        shape = np.frombuffer(data, ">i4", count=data[3], offset=4)
        return torch.tensor(np.frombuffer(data, np.uint8, offset=4 + 4 * len(shape)).reshape(shape))
    except (OSError, EOFError, IndexError, ValueError, zlib.error) as error:
        sys.exit(f"Cannot read {name} in {folder}: {error}\n{_REMEDY}")


def _from_scikit_learn() -> tuple[str, Digits, Digits]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    small = torch.tensor(digits.images, dtype=torch.float32)[:, None] / 16
    images, labels = torch.nn.functional.interpolate(small, 28, mode="bilinear"), torch.tensor(digits.target)
    held_out = torch.arange(len(labels)) % 5 == 0
    return "scikit-learn's digits", *(Digits(images[part], labels[part]) for part in (~held_out, held_out))
