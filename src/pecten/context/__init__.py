"""The public context, and the forms in which facts go in and results come out."""
