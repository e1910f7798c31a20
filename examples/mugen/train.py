"""Mugen-style matching: learn the actions in clips and in texts from which of them belong together."""

from pathlib import Path

import torch
from torch import Tensor, nn

from examples import training
from examples.mugen.clips import FEATURES, FRAMES, MOST_PHRASES, WORDS, Pairs, generate

NAMES = 12  # More than there are actions: the networks agree on their own names for them.


class Namer(nn.Module):
    """Features to probabilities of names. Standardised scores keep every name in use, so that actions do not merge."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(features, 256), nn.GELU(), nn.Linear(256, NAMES), nn.BatchNorm1d(NAMES))

    def forward(self, features: Tensor) -> Tensor:
        return self.score(features.flatten(0, -2)).softmax(1).unflatten(0, features.shape[:-1])


class Matcher(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.watch = Namer(FEATURES)
        self.read = nn.Sequential(nn.Embedding(len(WORDS), 32), nn.Flatten(-2), Namer(64))
        self.logic = training.Logic(
            file=Path(__file__).with_name("mugen.scl"),
            provenance="diffaddmultprob",
            facts={"last_frame": [(None, (FRAMES - 1,))]},
            input_mappings={
                "action": {0: range(FRAMES), 1: range(NAMES)},
                "phrase": {0: range(MOST_PHRASES), 1: range(NAMES)},
                "last_phrase": range(MOST_PHRASES),
            },
            output_relation="match",
            output_mapping=(),
        )

    def forward(self, clips: Tensor, texts: Tensor, lengths: Tensor) -> Tensor:
        """The log probability that each clip matches each of its texts [clips, candidates, phrases, words]."""
        chances = self.logic(
            action=self.watch(clips).repeat_interleave(texts.shape[1], 0),
            phrase=self.read(texts).flatten(0, 1),
            last_phrase=torch.eye(MOST_PHRASES)[lengths.flatten() - 1],
        )
        return (chances + 1e-30).log().view(len(clips), -1)


def against(match: Matcher, pairs: Pairs, items: Tensor, others: int) -> Tensor:
    """Score each clip with its own text, its near miss, and the texts of `others` clips of other actions."""
    drawn = torch.randint(len(pairs.clips), (len(items), 2 * others + 8))
    rivals = drawn.gather(1, (pairs.sequences[drawn] == pairs.sequences[items, None]).argsort(1)[:, :others])
    texts = torch.cat([pairs.texts[items], pairs.texts[rivals, 0]], 1)
    return match(pairs.clips[items], texts, pairs.lengths[torch.cat([items[:, None].expand(-1, 2), rivals], 1)])


def main(arguments: list[str] | None = None) -> list[training.Run]:
    options = training.parser(__doc__, epochs=4, train=8_000, test=1_000).parse_args(arguments)
    training.start(options.seed)
    train, test, match = generate(options.train, False), generate(options.test, True), Matcher()
    truth = torch.tensor([True, False])

    def loss(items: Tensor) -> Tensor:
        return -against(match, train, items, 2).log_softmax(1)[:, 0].mean()

    run = training.fit(match, loss, options.train, options.epochs, 32, 1e-2)
    with torch.no_grad():  # A match is a score above the one that best splits a thousand training clips' pairs.
        scores = against(match, train, torch.arange(min(1000, options.train)), 0)
        threshold = max(scores[:, 0], key=lambda each: ((scores >= each) == truth).sum())
    accuracy = training.mean(lambda items: (against(match, test, items, 0) >= threshold) == truth, options.test)
    retrieved = training.mean(lambda items: against(match, test, items, 14).argmax(1) == 0, options.test)
    if options.picture:
        with training.picture(options.picture, 2, size=(7, 2.8)) as (clip, text):
            item = test.lengths.argmax()
            clip.imshow(match.watch(test.clips[item]).T.numpy(), cmap="Blues", aspect="auto")
            clip.set(title="action(frame, name)", xlabel="frame", ylabel="learnt name")
            text.imshow(match.read(test.texts[item, 0]).T.numpy(), cmap="Blues", aspect="auto")
            phrases = ["\n".join(training.pick(WORDS, words)) for words in test.texts[item, 0]]
            text.set(title="phrase(position, name)", xticks=range(MOST_PHRASES), xticklabels=phrases)
    result = f"{accuracy:.2%} of {2 * options.test:,} pairs, and {retrieved:.2%} retrieved among 16"
    return [run.report("Matching", result)]


if __name__ == "__main__":
    main()
