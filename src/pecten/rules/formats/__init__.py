"""Rules in the text formats of other tools, and as programs."""
