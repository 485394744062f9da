"""What the data is held to, bound to the columns that it has."""
