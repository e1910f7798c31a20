"""Read kinships from sentences with a frozen pretrained encoder, with and without logic."""

from argparse import Namespace
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_sequence, pad_sequence

import pecten
from examples import training
from examples.clutrr.stories import Story
from examples.clutrr.train import KINDS, answers, by_length, correct, reasoner

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
Features = dict[Story, Tensor]


@torch.no_grad()
def encode(stories: list[Story]) -> Features:
    """For each of a story's mentions: the encoder's states at both people, and its mean state over the sentence."""
    from transformers import AutoModel, AutoTokenizer

    tokenizer, encoder = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER)

    @cache
    def states_of(text: str) -> Tensor:
        states = encoder(**tokenizer(text, return_tensors="pt")).last_hidden_state[0]
        words = tokenizer.tokenize(text, add_special_tokens=True)
        return torch.cat([states[words.index("alex")], states[words.index("sam")], states.mean(0)])

    return {
        story: torch.stack([states_of(each.sentence.format("alex", "sam")) for each in story.mentions])
        for story in stories
    }


class Reader(nn.Module):
    """A classifier says which kinship each mention gives, and the table composes them."""

    def __init__(self, features: Features, table: dict[str, Any], provenance: str | None) -> None:
        super().__init__()
        self.features, width = features, next(iter(features.values())).shape[1]
        # The last class means that the sentence gives no kinship in this direction.
        self.read = nn.Sequential(nn.BatchNorm1d(width, affine=False), nn.Linear(width, KINDS + 1), nn.Softmax(1))
        nn.init.zeros_(self.read[1].weight)
        self.padding = torch.zeros(max(map(len, features.values())), KINDS)
        kinds = {0: range(len(self.padding)), 1: range(KINDS)}
        says = partial(pecten.InputMapping, kinds, disjunctive_dim=1, retain_threshold=1e-3)
        layer = partial(reasoner, facts=table, non_probabilistic=["mention", "question"])
        # Mentions go both ways, so derivations form cycles, on which the sums of add-mult can diverge.
        self.explore = layer(provenance or "difftopkproofs", input_mappings={"says": says()})
        self.decide = layer("diffmaxmultprob", input_mappings={"says": says(retain_k=2, sample_dim=1)})

    def forward(self, stories: list[Story]) -> Tensor:
        chances = self.read(torch.cat([self.features[story] for story in stories]))[:, :KINDS]
        parts = chances.split([len(story.mentions) for story in stories])
        return (self.explore if self.training else self.decide)(
            says=pad_sequence([self.padding, *parts], batch_first=True)[1:],
            mention=[[(m, each.subject, each.object) for m, each in enumerate(story.mentions)] for story in stories],
            question=[[story.question] for story in stories],
        )

    def loss(self, stories: list[Story]) -> Tensor:
        return KINDS * training.cross_entropy(self(stories), torch.eye(KINDS)[answers(stories)])


class WithoutLogic(nn.Module):
    """A recurrent network on the same features. It is helped: it gets the sentences in the order of the chain."""

    def __init__(self, features: Features) -> None:
        super().__init__()
        self.chains = {}
        for story, states in features.items():
            about = {(each.subject, each.object): m for m, each in enumerate(story.mentions)}
            self.chains[story] = states[[about[a, b] for _, a, b in story.graph]]
        self.narrow, self.recur = nn.Linear(states.shape[1], 128), nn.GRU(128, 128)
        self.classify = nn.Linear(128, KINDS)

    def forward(self, stories: list[Story]) -> Tensor:
        packed = pack_sequence([self.chains[story] for story in stories], enforce_sorted=False)
        return self.classify(self.recur(packed._replace(data=self.narrow(packed.data).relu()))[1][0]).softmax(1)

    def loss(self, stories: list[Story]) -> Tensor:
        return training.surprise(self(stories).gather(1, answers(stories)[:, None]))


def learn_to_read(
    train: list[Story], validation: list[Story], test: list[Story], table: dict[str, Any], options: Namespace
) -> training.Run:
    def learn(name: str, model: Reader | WithoutLogic, epochs: int, rate: float) -> training.Run:
        def loss(items: Tensor) -> Tensor:
            return model.loss(training.pick(train, items))

        run = training.fit(model, loss, lambda: correct(model, validation).mean().item(), len(train), epochs, 32, rate)
        return run.report(name, by_length(model, test, options.scored))

    features = encode(train + validation + test)
    run = learn("From text", Reader(features, table, options.provenance), options.epochs, 1e-3)
    learn("The same encoder without logic", WithoutLogic(features), 3 * options.epochs, 3e-3)
    return run
