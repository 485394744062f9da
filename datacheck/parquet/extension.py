"""The compiled helpers for the sizes of pages and rows, or None where there was no compiler."""

try:
    import datacheck._sizes as native
except ImportError:
    native = None  # type: ignore[assignment]

__all__ = ["native"]
