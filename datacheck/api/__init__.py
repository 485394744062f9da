"""The Python calls. Users import them from `datacheck` itself."""

from datacheck.api.schemas import Schema
from datacheck.api.validation import split, validate

__all__ = ["Schema", "split", "validate"]
