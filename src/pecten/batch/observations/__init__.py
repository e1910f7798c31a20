"""Observations that differ by sample. They become one more input, so one graph serves every pattern of them."""
