"""Sequences of actions, each as noisy features of a clip, as a text, and as a text that is nearly right."""

import random
import zlib
from itertools import pairwise
from typing import NamedTuple

import torch

from examples import training

FRAMES, FEATURES, MOST_PHRASES = 12, 64, 4
WORDINGS = [
    ["walks left", "runs left", "heads west"],
    ["walks right", "runs right", "heads east"],
    ["jumps up", "leaps up", "hops once"],
    ["jumps down", "leaps down", "drops off"],
    ["climbs up", "ascends ladder", "scales ladder"],
    ["climbs down", "descends ladder", "slides down"],
    ["collects coin", "grabs coin", "takes gem"],
    ["kills snail", "squashes worm", "stomps bee"],
]
WORDS = sorted({word for wordings in WORDINGS for wording in wordings for word in wording.split()})


class Pairs(NamedTuple):
    clips: torch.Tensor  # [n, frames, features]
    texts: torch.Tensor  # [n, 2, phrases, 2 words]: the right text and a near miss, padded
    lengths: torch.Tensor  # [n], in phrases
    sequences: torch.Tensor  # [n], equal where the actions are; no network sees it


def generate(count: int, split: str) -> Pairs:
    fixed = torch.Generator().manual_seed(0)
    looks, scenery = (torch.randn(n, FEATURES, generator=fixed) for n in (len(WORDINGS), 8))
    frames, texts, lengths, sequences = [], [], [], []
    while len(frames) < count:
        actions = random.choices(range(len(WORDINGS)), k=random.randint(2, MOST_PHRASES))
        missed, place = list(actions), random.randrange(len(actions) - 1)
        if random.random() < 0.5:
            missed[place], missed[place + 1] = missed[place + 1], missed[place]
        else:
            missed[random.randrange(len(actions))] = random.randrange(len(WORDINGS))
        if missed != actions and _allowed(actions, split) and _allowed(missed, split):
            runs = [*range(len(actions))] * 2 + random.choices(range(len(actions)), k=FRAMES - 2 * len(actions))
            frames.append([actions[run] for run in sorted(runs)])
            texts.append([_words(actions), _words(missed)])
            lengths.append(len(actions))
            sequences.append(_code(actions))
    # An action is fainter than both the scenery, which lasts for the clip, and the noise of each frame.
    clips = 0.5 * looks[torch.tensor(frames)] + 0.3 * torch.randn(count, 1, len(scenery)) @ scenery
    return Pairs(clips + torch.randn_like(clips), *map(torch.tensor, (texts, lengths, sequences)))


def _code(actions: list[int]) -> int:
    return zlib.crc32(str(actions).encode())


def _allowed(actions: list[int], split: str) -> bool:
    """A sequence belongs to one split: a quarter to validation, a quarter to the test and the rest to training."""
    return all(a != b for a, b in pairwise(actions)) and training.split_of(_code(actions)) == split


def _words(actions: list[int]) -> list[list[int]]:
    phrases = [[WORDS.index(word) for word in random.choice(WORDINGS[action]).split()] for action in actions]
    return phrases + [[0, 0]] * (MOST_PHRASES - len(actions))
