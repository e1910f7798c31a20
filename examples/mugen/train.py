"""Mugen-style matching: learn the actions in clips and in texts from which of them belong together."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

import pecten
from examples import training
from examples.mugen.clips import FEATURES, FRAMES, MOST_PHRASES, WORDS, Pairs, generate

NAMES = 12  # More than there are actions: the networks agree on their own names for them.


class Scores(NamedTuple):
    match: Tensor  # Log probabilities [clips, candidates].
    repeats: Tensor  # For each text, the probability that its first two phrases have one name.


class Namer(nn.Module):
    """Features to probabilities of names. Standardised scores keep every name in use."""

    def __init__(self, features: int, sharpness: float | None = None) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(features, 256), nn.GELU(), nn.Linear(256, NAMES), nn.BatchNorm1d(NAMES))
        if sharpness:
            nn.init.constant_(self.score[-1].requires_grad_(False).weight, sharpness)

    def forward(self, features: Tensor) -> Tensor:
        return self.score(features.flatten(0, -2)).softmax(1).unflatten(0, features.shape[:-1])


class Matcher(nn.Module):
    def __init__(self, provenance: str | None) -> None:
        super().__init__()
        self.watch = Namer(FEATURES)
        # Two actions that share a name can part only while the reader is unsure, so it cannot sharpen its scores.
        self.read = nn.Sequential(nn.Embedding(len(WORDS), 32), nn.Flatten(-2), Namer(64, sharpness=2))
        self.logic = pecten.Module(
            file=Path(__file__).with_name("mugen.scl"),
            provenance=provenance or "diffaddmultprob",
            facts={"last_frame": [(None, (FRAMES - 1,))]},
            input_mappings={
                "action": pecten.InputMapping({0: range(FRAMES), 1: range(NAMES)}, disjunctive_dim=1),
                "phrase": pecten.InputMapping({0: range(MOST_PHRASES), 1: range(NAMES)}, disjunctive_dim=1),
                "last_phrase": pecten.InputMapping(range(MOST_PHRASES), disjunctive=True),
            },
            output_mappings={"match": (), "repeats": ()},
        )

    def forward(self, clips: Tensor, texts: Tensor, lengths: Tensor) -> Scores:
        """Score each clip with each of its texts [clips, candidates, phrases, words]."""
        chances = self.logic(
            action=self.watch(clips).repeat_interleave(texts.shape[1], 0),
            phrase=self.read(texts).flatten(0, 1),
            last_phrase=torch.eye(MOST_PHRASES)[lengths.flatten() - 1],
        )
        return Scores((chances["match"] + 1e-30).log().view(len(clips), -1), chances["repeats"])


def against(match: Matcher, pairs: Pairs, items: Tensor, others: int) -> Scores:
    """Score each clip with its own text, its near miss, and the texts of `others` clips of other actions."""
    drawn = torch.randint(len(pairs.clips), (len(items), 2 * others + 8))
    rivals = drawn.gather(1, (pairs.sequences[drawn] == pairs.sequences[items, None]).argsort(1)[:, :others])
    texts = torch.cat([pairs.texts[items], pairs.texts[rivals, 0]], 1)
    return match(pairs.clips[items], texts, pairs.lengths[torch.cat([items[:, None].expand(-1, 2), rivals], 1)])


@torch.no_grad()
def accuracy(match: Matcher, train: Pairs, pairs: Pairs) -> float:
    """A match is a score above the one that best splits the pairs of a thousand training clips."""
    truth = torch.tensor([True, False])
    scores = against(match, train, torch.arange(min(1000, len(train.clips))), 0).match
    threshold = max(scores[:, 0], key=lambda each: ((scores >= each) == truth).sum())
    return training.mean(lambda items: (against(match, pairs, items, 0).match >= threshold) == truth, len(pairs.clips))


def main(arguments: list[str] | None = None) -> list[training.Run]:
    options = training.parser(__doc__, epochs=4, train=8_000, validation=500, test=1_000).parse_args(arguments)
    train, validation, test = training.splits(options, generate)

    match = Matcher(options.provenance)

    def loss(items: Tensor) -> Tensor:
        scores = against(match, train, items, 2)
        # Once both networks give two actions one name, matching alone cannot part them.
        return -scores.match.log_softmax(1)[:, 0].mean() + 3 * training.surprise(1 - scores.repeats)

    run = training.fit(match, loss, lambda: accuracy(match, train, validation), options.train, options.epochs, 32, 1e-2)
    judged, clips = accuracy(match, train, test), len(test.clips)
    retrieved = training.mean(lambda items: against(match, test, items, 14).match.argmax(1) == 0, clips)
    if options.picture:
        with training.picture(options.picture, 2, size=(7, 2.8)) as (clip, text):
            item = test.lengths.argmax()
            clip.imshow(match.watch(test.clips[item]).T.numpy(), cmap="Blues", aspect="auto")
            clip.set(title="action(frame, name)", xlabel="frame", ylabel="learnt name")
            text.imshow(match.read(test.texts[item, 0]).T.numpy(), cmap="Blues", aspect="auto")
            phrases = ["\n".join(training.pick(WORDS, words)) for words in test.texts[item, 0]]
            text.set(title="phrase(position, name)", xticks=range(MOST_PHRASES), xticklabels=phrases)
    result = f"{judged:.2%} of {2 * clips:,} {options.scored} pairs, and {retrieved:.2%} retrieved among 16"
    return [run.report("Matching", result)]


if __name__ == "__main__":
    main()
