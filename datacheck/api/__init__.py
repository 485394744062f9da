"""The Python calls. Users import them from `datacheck` itself."""
