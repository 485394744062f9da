"""The result of a run, and its forms for terminals, pages and comparisons."""
