"""Checking what a loader really emits, on the device where it lies.

    batch ─► leaves ─► sources ─► features and splits ─► screen ─► explain ─► report

All that follows from a batch's names and types is a `BatchLayout`, made once. The screen only says clean or
not sure. A batch that it does not clear is explained on the host, by the code that judges files.
"""

from datacheck.integrations.batches.calls import check_batch, guard

__all__ = ["check_batch", "guard"]
