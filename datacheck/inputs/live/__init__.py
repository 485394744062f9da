"""What a loader emits, as a part. Its arrays stay on the device where they lie.

    batch ─► leaves ─► readers ─► features and splits ─► LivePart

All that follows from a batch's names and types is a `BatchLayout`, made once.
"""
