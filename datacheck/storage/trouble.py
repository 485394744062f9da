"""A file system's failure is an error of the run, and never a verdict on the data."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from datacheck.credentials import without_secrets
from datacheck.errors import DatacheckError, RetryableError, UsageError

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
_PERMANENT_TYPES = PermissionError, FileNotFoundError, NotADirectoryError, NotImplementedError
# pyarrow gives an object store's refusal only as text.
_REFUSAL = re.compile(
    "ACCESS_DENIED|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH|NO_SUCH_BUCKET|Bucket '.*' not found"
    "|HTTP status (301|401|403)|PERMISSION_DENIED|UNAUTHENTICATED"
)


@contextmanager
def storage_errors(action: str, what: object) -> Iterator[None]:
    """Turn whatever a file system raises into an error of ours. Keep parsing outside this block."""
    try:
        yield
    except (DatacheckError, MemoryError):
        raise
    except Exception as error:
        number = getattr(error, "errno", None)
        is_system_error = isinstance(error, OSError) and number in errno.errorcode
        cause = os.strerror(number or 0) if is_system_error else without_secrets(str(error) or repr(error))
        refused = (
            isinstance(error, _PERMANENT_TYPES)
            or (is_system_error and number in _PERMANENT_ERRNOS)
            or getattr(error, "status", None) in (401, 403)
            or _REFUSAL.search(cause)
        )
        ours = (UsageError if refused else RetryableError)(f"Cannot {action} {what}: {cause}")
        try:
            raise ours from None
        finally:
            ours.__context__ = None  # it may quote a URL whole, and some loggers print even a hidden context
