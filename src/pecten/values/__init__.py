"""The types of the language, and its values as Python objects, as text and as machine words."""
