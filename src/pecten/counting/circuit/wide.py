"""Floats with an exponent of their own, which neither underflow nor overflow."""

import decimal
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pecten.runtime.jit import Array

DECIMALS = decimal.Context(prec=40, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)


@dataclass(frozen=True, slots=True, eq=False)
class Wide:
    """An array of numbers `mantissa * 2 ** exponent`, where the mantissa is 0 or between 1/2 and 1 in size."""

    mantissa: Array
    exponent: Array

    @staticmethod
    def of(values: Any, exponent: Any = 0) -> "Wide":
        if isinstance(values, Wide):
            return values
        mantissa, own = np.frexp(np.asarray(values, np.float64))
        return Wide(mantissa, np.where(mantissa == 0, 0, own.astype(np.int64) + exponent))

    @staticmethod
    def of_logs(logs: Any) -> "Wide":
        """The numbers with these natural logarithms."""
        bits = np.asarray(logs, np.float64) / math.log(2)
        bits = np.where(bits < -1e12, -np.inf, bits)
        whole = np.where(np.isfinite(bits), np.floor(bits), 0)
        return Wide.of(np.exp2(bits - whole), whole.astype(np.int64))

    @staticmethod
    def of_decimals(values: Sequence[decimal.Decimal]) -> "Wide":
        floats, exponents = np.array([float(value) for value in values]), np.zeros(len(values), np.int64)
        for at in np.flatnonzero((np.abs(floats) < 1e-300) | np.isinf(floats)).tolist():
            exponents[at] = shift = round(values[at].adjusted() * math.log2(10))
            floats[at] = DECIMALS.multiply(values[at], DECIMALS.power(2, -shift))
        return Wide.of(floats, exponents)

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.mantissa)

    def __getitem__(self, index: Any) -> "Wide":
        return Wide(self.mantissa[index], self.exponent[index])

    def reshape(self, *shape: int) -> "Wide":
        return Wide(self.mantissa.reshape(shape), self.exponent.reshape(shape))

    def __mul__(self, other: Any) -> "Wide":
        other = Wide.of(other)
        return Wide.of(self.mantissa * other.mantissa, self.exponent + other.exponent)

    def __truediv__(self, other: Any) -> "Wide":
        """The quotient, or 0 where `other` is 0."""
        other = Wide.of(other)
        divisor = np.where(other.mantissa == 0, np.inf, other.mantissa)
        return Wide.of(self.mantissa / divisor, self.exponent - other.exponent)

    def product(self) -> "Wide":
        """The product of all the numbers."""
        left = self.reshape(-1)
        while True:  # A thousand mantissas cannot underflow.
            cuts = np.arange(0, len(left.mantissa) + 1, 1000)
            mantissas = np.multiply.reduceat(np.append(left.mantissa, 1), cuts)
            left = Wide.of(mantissas, np.add.reduceat(np.append(left.exponent, 0), cuts))
            if len(cuts) == 1:
                return left[0]

    def floats(self) -> Array:
        """The nearest float64 values, which may be 0 or infinite."""
        with np.errstate(over="ignore", under="ignore"):
            return np.ldexp(self.mantissa, np.clip(self.exponent, -9999, 9999).astype(np.int32))

    def log(self) -> Array:
        """Natural logarithms of the absolute values."""
        near = np.clip(self.exponent, -512, 512)  # Keeps the logarithm of a number close to 1 accurate.
        with np.errstate(divide="ignore"):
            return np.log(np.ldexp(np.abs(self.mantissa), near.astype(np.int32))) + (self.exponent - near) * math.log(2)

    def decimal(self) -> decimal.Decimal:
        """A single number, to 40 digits."""
        return DECIMALS.multiply(decimal.Decimal(self.mantissa.item()), DECIMALS.power(2, self.exponent.item()))
