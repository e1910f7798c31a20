"""Lets a program compare and classify texts by their meaning, with a small sentence encoder.

The model is loaded when a program first declares `@embed`, `@similar` or `@classify`.
"""

from functools import cache, partial

import pecten

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MOST_KEPT_VECTORS = 100_000
# The model sees many texts at once, and gives the same answer each time, so pecten may keep its answers.
CALLING = {"batched": True, "pure": True}


@cache
def encoder(model):
    """A function from texts to their vectors of length 1. `model` is a name on the Hugging Face hub, or a folder."""
    import torch
    from sentence_transformers import SentenceTransformer

    network = SentenceTransformer(model)
    known = {}  # A text occurs in many pairs, and is encoded once.

    def encode(texts):
        if len(known) > MOST_KEPT_VECTORS:
            known.clear()
        new = [text for text in dict.fromkeys(texts) if text not in known]
        if new:
            # By way of NumPy, so that the results are ordinary tensors, which autograd may use.
            vectors = network.encode(new, normalize_embeddings=True, show_progress_bar=False)
            known.update(zip(new, torch.from_numpy(vectors)))
        return torch.stack([known[text] for text in texts])

    return encode


def embed(model, item):
    """`@embed type $vector(text: String) -> Tensor`"""
    arguments, result = item.function_decl_arg_types(), item.function_decl_ret_type()
    if [each.name() for each in (*arguments, result)] != ["String", "Tensor"]:
        raise ValueError("its function must take a String and return a Tensor")
    encode = encoder(model)

    @pecten.foreign_function(item.function_decl_name(), arguments, ret_type=result, **CALLING)
    def vector(calls):
        return list(encode([text for (text,) in calls]))

    return vector


def similar(model, item):
    """`@similar type alike(a: String, b: String)` is tagged with the cosine of the texts, or 0 if that is negative."""
    name, encode = _relation_of_two_strings(item), encoder(model)

    @pecten.foreign_predicate(name, input_arg_types=[str, str], output_arg_types=[], tag_type=float, **CALLING)
    def alike(pairs):
        firsts, seconds = zip(*pairs)
        cosines = (encode(firsts) * encode(seconds)).sum(1).clamp(0, 1)
        return [[(cosine, ())] for cosine in cosines.tolist()]

    return alike


def classify(model, item, labels, temperature=0.05):
    """`@classify(["a", "b"]) type topic(text: String, label: String)` gives one label, by a softmax of cosines."""
    if not isinstance(labels, list) or not labels or not all(isinstance(label, str) for label in labels):
        raise ValueError("its first argument must be a list of labels in quotes")
    if not temperature > 0:
        raise ValueError("`temperature` must be positive")
    name, encode = _relation_of_two_strings(item), encoder(model)

    @pecten.foreign_predicate(
        name, input_arg_types=[str], output_arg_types=[str], tag_type=pecten.exclusive_prob, **CALLING
    )
    def labelled(calls):
        cosines = encode([text for (text,) in calls]) @ encode(labels).T
        shares = (cosines / temperature).softmax(1).tolist()
        return [[((share, 0), (label,)) for share, label in zip(row, labels)] for row in shares]

    return labelled


def _relation_of_two_strings(item):
    declaration, *others = item.relation_decls()
    if others or [column.ty.name() for column in declaration.arg_bindings] != ["String", "String"]:
        raise ValueError("it must stand before one relation of two Strings")
    return declaration.name.name


class MeaningPlugin(pecten.Plugin):
    def __init__(self, model=DEFAULT_MODEL):
        super().__init__()
        self.model = model

    def setup_argparse(self, parser):
        parser.add_argument("--meaning-model", default=self.model, help="a sentence encoder's name or folder")

    def configure(self, args=None, unknown_args=()):
        self.model = (args or {}).get("meaning_model", self.model)

    def load_into_ctx(self, ctx):
        for attribute in (embed, similar, classify):
            ctx.register_foreign_attribute(pecten.foreign_attribute(partial(attribute, self.model), attribute.__name__))
