"""The compiled part of the screen, which is None where the package was installed without a compiler."""

try:
    import datacheck._native as native
except ImportError:
    native = None  # type: ignore[assignment]

__all__ = ["native"]
