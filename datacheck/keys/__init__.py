"""`unique` and `disjoint`: finding the rows whose key occurs earlier, among more keys than fit in memory.

Four steps, each of them tasks that may run on any machine:

1. `spill_hashes`: each part writes the hashes of its keys to disk, sorted.
2. `repeated_hashes`: each range of hashes is read from all parts, and those that repeat are noted.
3. `spill_nominees`: each part writes the keys themselves of the rows with such a hash.
4. `repeated_rows`: each range of those keys is compared byte by byte, in the order of the rows.

So a hash only nominates. Data without a repeat is done after the second step.
"""
