"""What a context has been told: its program, its facts and its settings."""
