"""The passes that need the whole program."""
