"""Screen a file, decode it too, and compare."""

import pyarrow as pa
import pyarrow.parquet as pq

from datacheck.columns.arrow import flatten
from datacheck.rules.backend import CpuBackend
from datacheck.screen.base import Target
from datacheck.screen.host import HostScreen
from tests.support import need_module

need_module("datacheck._native")

# These two name no candidates, so a chunk with a suspect is left and the reason shows.
SCREENS = (
    HostScreen(most_candidates=lambda rows: 0),
    HostScreen(read_size=1500, waiting_rows=5, portable=True, most_candidates=lambda rows: 0),
)


def rule(kind, column, depth, *parameters, **named):
    return kind(column, "out_of_range", "error", depth, *parameters, **named)


class InMemory:
    def __init__(self, content):
        self.content, self.size, self.reads = content, len(content), []

    def read_into(self, offset, buffer):
        part = self.content[offset : offset + len(buffer)]
        buffer[: len(part)] = part
        if offset + len(buffer) < self.size:  # not the footer
            self.reads.append((offset, len(buffer)))
        return len(part)


def opened(content):
    return pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)


def targets_of(parquet, rules):
    targets, leaf = [], 0
    for field in parquet.schema_arrow:
        if (leaves := _leaves(field.type)) == 1:
            own = tuple(rule for rule in rules if rule.column == field.name)
            targets.append(Target(field.name, leaf, field.type, own))
        leaf += leaves
    return targets


def _leaves(type):
    type = getattr(type, "storage_type", type)
    return sum(_leaves(type.field(child).type) for child in range(type.num_fields)) or 1


def screened(content, rules=(), *, screen=SCREENS[0], group=0, skip=(), file=None):
    parquet = opened(content)
    prepared = screen.prepare(parquet.schema, targets_of(parquet, rules))
    return prepared.screen(file or InMemory(content), parquet.metadata, group, skip)


def decoded(content, rules=(), group=0):
    """The number of values in each column that pyarrow can read and that breaks no rule."""
    parquet = opened(content)
    columns = {}
    for target in targets_of(parquet, rules):
        try:
            table = parquet.reader.read_row_group(group, [target.leaf], use_threads=False)
            table.validate(full=True)
        except (pa.ArrowException, OSError):
            continue
        if len(table) == parquet.metadata.row_group(group).num_rows:
            columns[target.name] = flatten(table.column(0).combine_chunks())
    runnable = [rule for rule in rules if set(rule.reads) <= set(columns)]
    broken = {marks.rule.column for marks in CpuBackend().locate(runnable, columns)}
    broken |= {rule.column for rule in rules if rule not in runnable}
    return {name: len(column.values) for name, column in columns.items() if name not in broken}


def assert_never_wrong(content, rules=(), group=0):
    """Whatever is cleared is clean. Returns the outcome, and what is clean."""
    first, second = (screened(content, rules, screen=screen, group=group) for screen in SCREENS)
    clean = decoded(content, rules, group)
    assert first.cleared == second.cleared
    assert first.cleared.items() <= clean.items()
    assert not first.cleared.keys() & first.left.keys()
    return first, clean


def assert_exact(content, rules=(), group=0):
    """And whatever is clean is cleared, unless its partner is not. Returns what is cleared."""
    outcome, clean = assert_never_wrong(content, rules, group)
    for name in clean.keys() - outcome.cleared.keys():
        assert outcome.left[name] == "paired column decoded"
        assert any(set(rule.reads) & outcome.left.keys() - {name} for rule in rules if rule.column == name)
    return outcome.cleared
