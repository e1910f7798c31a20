"""Provenances whose tag is one number."""

from pecten.provenance.semiring.semiring import Semiring  # Saved layers name it here.
