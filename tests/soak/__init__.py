"""Generated programs through every path of the product, judged by the oracles. See docs/testing.md."""
