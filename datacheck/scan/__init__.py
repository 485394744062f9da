"""Plan, run and merge: the one way from a declaration and data to a result."""
