"""Learning how to combine rules, and how far to trust their scores."""
