"""Checkpoints and their tokenizers. Only JSON files are read, so a checkpoint's own code never runs."""
