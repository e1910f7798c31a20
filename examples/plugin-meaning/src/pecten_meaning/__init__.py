"""Lets a program compare and classify texts by their meaning, with a small sentence encoder.

The model is loaded when a program first declares `@embed`, `@similar` or `@classify`.
"""

from functools import cache, lru_cache, partial

import pecten

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@cache
def encoder(model):
    """A function from a text to a vector of length 1. `model` is a name on the Hugging Face hub, or a folder."""
    import torch
    from sentence_transformers import SentenceTransformer

    network = SentenceTransformer(model)

    @lru_cache(maxsize=100_000)
    def encode(text):
        # By way of NumPy, so that the result is an ordinary tensor, which autograd may use.
        return torch.from_numpy(network.encode(text, normalize_embeddings=True, show_progress_bar=False))

    return encode


def embed(model, item):
    """`@embed type $vector(text: String) -> Tensor`"""
    arguments, result = item.function_decl_arg_types(), item.function_decl_ret_type()
    if [each.name() for each in (*arguments, result)] != ["String", "Tensor"]:
        raise ValueError("its function must take a String and return a Tensor")
    return pecten.foreign_function(encoder(model), item.function_decl_name(), arguments, ret_type=result)


def similar(model, item):
    """`@similar type alike(a: String, b: String)` is tagged with the cosine of the texts, or 0 if that is negative."""
    name, encode = _relation_of_two_strings(item), encoder(model)

    @pecten.foreign_predicate(name=name)
    def alike(a: str, b: str) -> pecten.Facts[float, tuple]:
        yield float((encode(a) @ encode(b)).clamp(0, 1)), ()

    return alike


def classify(model, item, labels, temperature=0.05):
    """`@classify(["a", "b"]) type topic(text: String, label: String)` is tagged with a softmax of cosines."""
    if not isinstance(labels, list) or not labels or not all(isinstance(label, str) for label in labels):
        raise ValueError("its first argument must be a list of labels in quotes")
    if not temperature > 0:
        raise ValueError("`temperature` must be positive")
    name, encode = _relation_of_two_strings(item), encoder(model)

    @pecten.foreign_predicate(name=name)
    def labelled(text: str) -> pecten.Facts[float, str]:
        import torch

        cosines = torch.stack([encode(label) for label in labels]) @ encode(text)
        for label, share in zip(labels, (cosines / temperature).softmax(0).tolist()):
            yield share, (label,)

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
