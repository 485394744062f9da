"""Where datacheck meets other tools. Each is optional, and imported only when used."""
