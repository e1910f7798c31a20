"""How a `Network` answers: by tables, by the search, or by an estimate."""
