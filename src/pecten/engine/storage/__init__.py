"""Relations in memory: rows of words, with the hash tables and indexes that joins ask for."""
