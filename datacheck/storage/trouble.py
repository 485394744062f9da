"""A file system's failure is an error of the run, and never a verdict on the data."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from datacheck.credentials import without_secrets
from datacheck.errors import DatacheckError, RetryableError, UsageError
from datacheck.text import printable

_PERMANENT_ERRNOS = {
    errno.EACCES,
    errno.EEXIST,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EPERM,
    errno.EROFS,
}
_PERMANENT_TYPES = (
    FileNotFoundError,
    ImportError,
    IsADirectoryError,
    NotADirectoryError,
    NotImplementedError,
    PermissionError,
    UnicodeEncodeError,
)
# pyarrow gives an object store's refusal, and the lack of a library for HDFS, only as text.
_REFUSAL = re.compile(
    "ACCESS_DENIED|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH|NO_SUCH_BUCKET|Bucket '.*' not found"
    "|HTTP status (301|401|403)|PERMISSION_DENIED|UNAUTHENTICATED|Unable to load lib"
)
_LONGEST_MESSAGE = 2_000


@contextmanager
def storage_errors(action: str, what: object) -> Iterator[None]:
    """Turn whatever a file system raises into an error of ours. Keep parsing outside this block."""
    try:
        yield
    except (DatacheckError, MemoryError):
        raise
    except Exception as error:
        message = printable(f"Cannot {action} {what}: {_cause(error)}", _LONGEST_MESSAGE)
        ours = (UsageError if _is_permanent(error) else RetryableError)(message)
        try:
            raise ours from None
        finally:
            ours.__context__ = None  # it may quote a URL whole, and some loggers print even a hidden context


@contextmanager
def closing_written(writer: Any, what: object) -> Iterator[None]:
    """Closing writes the last bytes, so it can fail. After another failure, that one is reported."""
    try:
        yield
    except BaseException:
        with suppress(OSError):
            writer.close()
        raise
    with storage_errors("write", what):
        writer.close()


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno and error.errno in errno.errorcode:
        return os.strerror(error.errno)
    if isinstance(error, UnicodeEncodeError):
        return "a name there is not UTF-8. Rename it."
    return without_secrets(str(error).strip() or repr(error)).partition("\n")[0]


def _is_permanent(error: Exception) -> bool:
    return (
        isinstance(error, _PERMANENT_TYPES)
        or (isinstance(error, OSError) and error.errno in _PERMANENT_ERRNOS)
        or getattr(error, "status", None) in (401, 403)
        or bool(_REFUSAL.search(str(error)))
    )
