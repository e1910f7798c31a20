"""Finding and counting rules."""
