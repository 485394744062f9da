"""A whole run: its files, threads and workers, its verdict and what it publishes."""
