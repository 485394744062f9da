"""How far a run lies from earlier ones, judged from their reports alone. docs/baseline.md has the method."""
