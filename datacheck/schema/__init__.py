"""The declaration and its vocabularies."""
