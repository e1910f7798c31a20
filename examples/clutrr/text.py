"""Read kinships from sentences with a frozen pretrained encoder, with and without logic."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer

from examples import training
from examples.clutrr.stories import Story
from examples.clutrr.train import KINDS, answers, ask, by_length, reasoner

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
Sentence = tuple[str, str, str]


@torch.no_grad()
def encode(stories: list[Story]) -> dict[Sentence, Tensor]:
    """For each sentence and order of its two people: the encoder's states at both of them, and its mean state."""
    tokenizer, encoder = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER)
    masked = {
        (text, a, b): text.replace(f"[{a}]", "alex").replace(f"[{b}]", "sam")
        for story in stories
        for text, a, b in story.sentences
    }
    texts, features = sorted(set(masked.values())), []
    for text in texts:
        states = encoder(**tokenizer(text, return_tensors="pt")).last_hidden_state[0]
        words = tokenizer.tokenize(text, add_special_tokens=True)
        features.append(torch.cat([states[words.index("alex")], states[words.index("sam")], states.mean(0)]))
    by_text = dict(zip(texts, features))
    return {sentence: by_text[text] for sentence, text in masked.items()}


def learn_to_read(train: list[Story], test: list[Story], table: dict[str, Any], epochs: int) -> training.Run:
    features = encode(train + test)
    width = len(next(iter(features.values())))
    # The last class means that the sentence gives no kinship in this direction.
    read = nn.Sequential(nn.BatchNorm1d(width, affine=False), nn.Linear(width, KINDS + 1), nn.Softmax(1))
    nn.init.zeros_(read[1].weight)
    explore, decide = reasoner("diffaddmultprob", facts=table), reasoner("diffmaxmultprob", facts=table)

    def predict(logic: training.Logic, stories: list[Story], kept: int) -> Tensor:
        pairs = [(s, sentence) for s, story in enumerate(stories) for sentence in story.sentences]
        chances, relations = read(torch.stack([features[sentence] for _, sentence in pairs]))[:, :KINDS].topk(kept)
        tuples = [(s, r, a, b) for (s, (_, a, b)), row in zip(pairs, relations.tolist()) for r in row]
        return ask(logic, stories, list(zip(chances.flatten(), tuples)))

    def loss(items: Tensor) -> Tensor:
        stories = training.pick(train, items)
        return KINDS * training.cross_entropy(predict(explore, stories, KINDS), torch.eye(KINDS)[answers(stories)])

    run = training.fit(read, loss, len(train), epochs, 32, 2e-3)
    run.report("From text", by_length(lambda stories: predict(decide, stories, 2), test))
    _without_logic(train, test, features, width, 3 * epochs)
    return run


def _without_logic(
    train: list[Story], test: list[Story], features: dict[Sentence, Tensor], width: int, epochs: int
) -> None:
    """A recurrent network on the same features. It is helped: it gets the sentences in the order of the chain."""
    model = nn.ModuleList([nn.Linear(width, 128), nn.GRU(128, 128), nn.Linear(128, KINDS)])
    narrow, recur, classify = model

    def predict(stories: list[Story]) -> Tensor:
        chains = []
        for story in stories:
            about = {sentence[1:]: features[sentence] for sentence in story.sentences}
            chains.append(torch.stack([about[a, b] for _, a, b in story.graph]))
        packed = nn.utils.rnn.pack_sequence(chains, enforce_sorted=False)
        return classify(recur(packed._replace(data=narrow(packed.data).relu()))[1][0]).softmax(1)

    def loss(items: Tensor) -> Tensor:
        stories = training.pick(train, items)
        return training.surprise(predict(stories).gather(1, answers(stories)[:, None]))

    run = training.fit(model, loss, len(train), epochs, 32, 3e-3)
    run.report("The same encoder without logic", by_length(predict, test))
