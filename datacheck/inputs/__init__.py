"""The ways that data comes in. Each of them yields `DataFile`s."""
