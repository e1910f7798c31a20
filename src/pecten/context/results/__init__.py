"""What a run found, in the forms in which users read it."""
