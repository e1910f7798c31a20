"""The best proofs of many nodes at once."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from pecten.nn.device.literals import NEVER, Literals, looked_up, rows

_WORD_BITS = 62


def best(
    literals: Literals,
    costs: Tensor,
    candidates: Tensor,
    heads: Tensor,
    shape: tuple[int, int],
    last_key: tuple[Tensor, int] | None = None,
) -> tuple[Tensor, Tensor]:
    """Take candidates by cost, length and literals, and skip those that an earlier one of the same node absorbs.

    `candidates[samples, count, width]` belong to the nodes `heads[count]`, and `shape` is (nodes, proofs of each).
    Equal proofs are ordered by `last_key`, which is (keys[samples, count], their bound).
    Returns the places of the chosen ones and whether there is one, as [samples, nodes * proofs].
    """
    (samples, count, width), (nodes, proofs) = candidates.shape, shape
    keys, bound = [literals.lengths(candidates)[..., None], candidates.long()], max(literals.pad, width)
    if last_key is not None:
        keys, bound = [*keys, last_key[0][..., None]], max(bound, last_key[1])
    order = _as_one_key(torch.cat(keys, -1), bound).argsort()
    order = order.gather(1, looked_up(costs, candidates).sum(-1).gather(1, order).argsort(stable=True))
    ranks = torch.empty_like(order).scatter_(1, order, torch.arange(count, device=order.device).expand_as(order))
    ranks.masked_fill_(candidates[..., 0] == NEVER, count)
    order, none, chosen = pad(order, (0, 1)), order.new_full((samples, nodes), count), list[Tensor]()
    for _ in range(proofs):
        if chosen:
            accepted = rows(candidates, order.gather(1, chosen[-1]).index_select(1, heads))
            ranks.masked_fill_(literals.implies(candidates, accepted), count)
        chosen.append(none.scatter_reduce(1, heads.expand_as(ranks), ranks, "amin"))
    found = torch.stack(chosen, -1).flatten(1)
    return order.gather(1, found), found < count


def _as_one_key(keys: Tensor, bound: int) -> Tensor:
    """[samples, count] keys that are in the lexicographic order of `keys[samples, count, columns]`, all <= `bound`.

    Columns are packed into words, and each word is replaced by its rank, until one is left: O(log columns) steps.
    """
    while True:
        bits, columns = bound.bit_length(), keys.shape[-1]
        each = min(columns, _WORD_BITS // bits)
        shifts = torch.arange(bits * (each - 1), -1, -bits, device=keys.device)
        words = (pad(keys, (0, -columns % each)).unflatten(-1, (-1, each)) << shifts).sum(-1)
        if words.shape[-1] == 1:
            return words[..., 0]
        words = words.mT.contiguous()
        keys, bound = torch.searchsorted(words.sort().values, words).mT, keys.shape[1]
