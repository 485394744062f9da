"""A column as flat arrays, and the ways between that form and Arrow."""
