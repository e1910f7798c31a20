"""What every kernel stands on: compilation, raw memory, threads, progress and memory limits."""
