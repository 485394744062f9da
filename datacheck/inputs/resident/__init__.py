"""Frames that lie on a GPU, and what they share with live batches there.

    frame ─► columns ─► ResidentPart ─► suspects on the device ─► their rows on the host ─► the judge

Nothing here is imported unless such data turns up.
"""
