"""Keeping two runs out of one folder. The first holds it until it ends or dies."""

from __future__ import annotations

import fcntl
import os
import threading
import time
import uuid
from contextlib import suppress

from datacheck.errors import DatacheckError, RetryableError, UsageError
from datacheck.storage import Location
from datacheck.storage.trouble import storage_errors

LEASE_SECONDS = 15.0
_PULSES_A_LEASE = 5
_PULSE = ".pulse"


def lock_folder(folder: Location, claims: Location) -> LocalLock | RemoteClaim:
    """`claims` is a hidden folder in it, for where the file system has no locks."""
    return LocalLock(folder) if folder.is_local else RemoteClaim(folder, claims)


def _taken(folder: Location) -> RetryableError:
    return RetryableError(f"Another run is writing to {folder}. Wait for it to end, or use another folder.")


class LocalLock:
    """The system lets go when the run's process ends, however it ends."""

    def __init__(self, folder: Location) -> None:
        with storage_errors("lock", folder):
            self._descriptor = os.open(folder.path, os.O_RDONLY)
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(self._descriptor)
                raise _taken(folder) from None
        _held.add(self)

    def confirm(self) -> None:
        """It cannot be lost."""

    def release(self) -> None:
        if self in _held:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)  # also for a child that is only just starting
            self.forget()

    def forget(self) -> None:
        _held.remove(self)
        os.close(self._descriptor)


_held: set[LocalLock] = set()


def _forget_in_a_child() -> None:
    """A forked child shares its parent's locks, and would keep them after the parent has died."""
    for lock in list(_held):
        lock.forget()


os.register_at_fork(after_in_child=_forget_in_a_child)


class RemoteClaim:
    """A lease, built only on a store's promise that what was written can be listed and read at once.

    A run writes a claim under its own name, and holds the folder if it then sees no other. While it lives it
    keeps rewriting a pulse beside the claim. A newcomer watches that pulse, and removes a claim whose pulse
    stands still for a whole lease. A claim is written only once, so a run that was taken for dead cannot
    come back, and no clock is compared with another machine's.
    """

    def __init__(self, folder: Location, claims: Location) -> None:
        self._folder, self._claims, self._name = folder, claims, uuid.uuid4().hex
        self._sure_until = 0.0
        self._released = threading.Event()
        self._pulsing = threading.Thread(target=self._keep_pulsing, name="datacheck-lease", daemon=True)
        self._outwait(self._rivals())
        (claims / self._name).write(b"")
        self._pulsing.start()
        try:
            rivals = self._rivals()  # of two that start together, the later name gives way
            if rivals and min(rivals) < self._name:
                raise _taken(folder)
            self._outwait(rivals)
        except BaseException:
            self.release()
            raise

    def _rivals(self) -> set[str]:
        return {name for name in self._claims.files() if "." not in name and name != self._name}

    def _pulse_of(self, name: str) -> bytes | None:
        with suppress(UsageError):  # there is none yet, or no longer
            return (self._claims / f"{name}{_PULSE}").read(64)
        return None

    def _outwait(self, rivals: set[str]) -> None:
        pulses = {name: self._pulse_of(name) for name in rivals}

        def refuse_the_living() -> None:
            if any(self._pulse_of(name) not in (None, pulses[name]) for name in rivals):
                raise _taken(self._folder)

        deadline = time.monotonic() + LEASE_SECONDS
        while rivals and time.monotonic() < deadline:
            time.sleep(LEASE_SECONDS / 30)
            rivals = rivals & self._rivals()
            refuse_the_living()
        for name in rivals:
            (self._claims / name).delete()
        refuse_the_living()  # one that woke just now may be sure of its claim for a while yet
        for name in rivals:
            (self._claims / f"{name}{_PULSE}").delete()

    def _keep_pulsing(self) -> None:
        while not self._released.wait(LEASE_SECONDS / _PULSES_A_LEASE):
            with suppress(DatacheckError):  # `confirm` will tell
                self._renew()

    def _renew(self) -> None:
        started = time.monotonic()
        (self._claims / f"{self._name}{_PULSE}").write(uuid.uuid4().hex.encode())
        if not (self._claims / self._name).is_file():
            self._released.set()
            raise _taken(self._folder)
        self._sure_until = started + LEASE_SECONDS / 2

    def confirm(self) -> None:
        """Raise unless the folder is still this run's. While the lease is fresh this costs no request."""
        if time.monotonic() >= self._sure_until:
            self._renew()

    def release(self) -> None:
        self._released.set()
        self._pulsing.join(LEASE_SECONDS / _PULSES_A_LEASE)
        with suppress(DatacheckError):  # then the next run outwaits it
            (self._claims / self._name).delete()
            (self._claims / f"{self._name}{_PULSE}").delete()
