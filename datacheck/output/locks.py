"""Keeping two runs out of one folder."""

from __future__ import annotations

import fcntl
import os
import time
import uuid

from datacheck.errors import RetryableError
from datacheck.storage import Location
from datacheck.storage.trouble import storage_errors

PUBLISHING_SECONDS = 120


def _taken(folder: Location) -> RetryableError:
    return RetryableError(f"Another run is writing to {folder}. Wait for it to end, or use another folder.")


class LocalLock:
    """The first run holds the folder. The system lets go when that run's process ends, however it ends."""

    def __init__(self, folder: Location) -> None:
        with storage_errors("lock", folder):
            self._descriptor = os.open(folder.path, os.O_RDONLY)
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(self._descriptor)
                raise _taken(folder) from None

    def confirm(self) -> None:
        """It cannot be lost."""

    def release(self) -> None:
        os.close(self._descriptor)


class RemoteClaim:
    """An object store has no locks and cannot tell a dead run from a slow one, so the latest run wins.

    An earlier run finds its claim gone before it publishes. Only one that is publishing is waited for.
    """

    def __init__(self, folder: Location, claim: Location, publishing_since: float | None) -> None:
        if publishing_since is not None and time.time() - publishing_since < PUBLISHING_SECONDS:
            raise _taken(folder)
        self._folder, self._claim, self._token = folder, claim, uuid.uuid4().hex.encode()
        claim.write(self._token)

    def confirm(self) -> None:
        if self._claim.read(len(self._token)) != self._token:
            raise _taken(self._folder)

    def release(self) -> None:
        """The next run overwrites it."""
