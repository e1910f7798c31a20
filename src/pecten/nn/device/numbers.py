"""The two kinds of number that circuits are evaluated in: floats, and wide ones that cannot underflow."""

import math

import torch
from torch import Tensor

_ZERO_EXPONENT = -1e15


class Floats:
    def of(self, floats: Tensor) -> Tensor:
        return floats

    def of_logs(self, logs: Tensor) -> Tensor:
        return logs.exp()

    def floats(self, numbers: Tensor) -> Tensor:
        return numbers

    def log(self, numbers: Tensor) -> Tensor:
        return numbers.log()

    def times(self, a: Tensor, b: Tensor) -> Tensor:
        return a * b

    def over(self, a: Tensor, b: Tensor) -> Tensor:
        """The quotient, or 0 where `b` is not positive."""
        return torch.where(b > 0, a / b, 0)

    def add_up(self, terms: Tensor, heads: Tensor, sums: Tensor) -> None:
        """Add each row of `terms` to the row `heads[row]` of `sums`, whose elements are all 0.0."""
        sums.index_add_(0, heads, terms)


class Wides(Floats):
    """A number has a last axis of (mantissa, exponent), and is worth `mantissa * 2 ** exponent`."""

    def of(self, floats: Tensor, exponents: Tensor | float = 0.0) -> Tensor:
        mantissas, own = torch.frexp(floats)
        return torch.stack([mantissas, torch.where(mantissas == 0, _ZERO_EXPONENT, own.double() + exponents)], -1)

    def of_logs(self, logs: Tensor) -> Tensor:
        bits = logs / math.log(2)
        whole = bits.floor().clamp(min=-1e12)
        return self.of((bits - whole).exp2(), whole)

    def floats(self, numbers: Tensor) -> Tensor:
        return numbers[..., 0] * numbers[..., 1].exp2()

    def log(self, numbers: Tensor) -> Tensor:
        near = numbers[..., 1].clamp(-512, 512)  # Keeps the logarithm of a number close to 1 accurate.
        return (numbers[..., 0] * near.exp2()).log() + (numbers[..., 1] - near) * math.log(2)

    def times(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.stack([a[..., 0] * b[..., 0], a[..., 1] + b[..., 1]], -1)

    def over(self, a: Tensor, b: Tensor) -> Tensor:
        """The quotient, or 0 where `b` is 0."""
        return self.of(torch.where(b[..., 0] != 0, a[..., 0] / b[..., 0], 0), a[..., 1] - b[..., 1])

    def add_up(self, terms: Tensor, heads: Tensor, sums: Tensor) -> None:
        mantissas, exponents = terms.unbind(-1)
        largest = sums[..., 1].scatter_reduce(
            0, heads[:, None].expand_as(exponents), exponents, "amax", include_self=False
        )
        aligned = mantissas * (exponents - largest.index_select(0, heads)).exp2()
        sums.copy_(self.of(sums[..., 0].index_add(0, heads, aligned), largest))


FLOATS, WIDES = Floats(), Wides()
