"""Files on any file system, and the line between a store's trouble and a file's damage."""

from datacheck.storage.location import Location, Pathlike, locate, open_source
from datacheck.storage.source import Source

__all__ = ["Location", "Pathlike", "Source", "locate", "open_source"]
