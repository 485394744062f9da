"""A file system's failure is an error of the run, and never a verdict on the data."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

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
# pyarrow gives an object store's refusal only as text.
_REFUSAL = re.compile(
    "ACCESS_DENIED|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH|NO_SUCH_BUCKET|HTTP status 40[13]|PERMISSION_DENIED"
)
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]*:[^@\s]*@|\?\w+=[^\s'\"]*")


def without_credentials(text: str) -> str:
    """Drop the user, password and query of any URL in the text."""
    return _CREDENTIALS.sub("", text)


@contextmanager
def storage_errors(action: str, what: object) -> Iterator[None]:
    """Turn whatever a file system raises into an error of ours. Keep parsing outside this block."""
    try:
        yield
    except (DatacheckError, MemoryError):
        raise
    except Exception as error:
        number = getattr(error, "errno", None)
        cause = (
            os.strerror(number) if isinstance(number, int) else without_credentials(str(error) or repr(error))
        )
        refused = isinstance(error, PermissionError | FileNotFoundError) or _REFUSAL.search(cause)
        kind = UsageError if refused or number in _PERMANENT_ERRNOS else RetryableError
        raise kind(f"Cannot {action} {what}: {cause}") from None
