"""Provenances whose tags are Python objects."""

from pecten.provenance.objects.algebra import ScallopProvenance  # Saved contexts name it here.
