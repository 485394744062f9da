"""Checking one part: screen, judge, repair and merge."""
