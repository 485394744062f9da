"""Other people's declarations, read as ours: each adapter yields a `Declaration` with its findings."""
