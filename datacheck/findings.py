"""The names of everything that datacheck reports: reasons belong to a row, findings to anything larger."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning"]

Reason = Literal[
    "null_value",
    "null_element",
    "out_of_vocabulary",
    "not_integer",
    "not_finite",
    "out_of_range",
    "too_short",
    "too_long",
    "length_mismatch",
    "negative_length",
    "misplaced_padding",
    "offsets_start",
    "offsets_order",
    "offsets_end",
    "empty_bag",
    "label_mismatch",
    "no_targets",
    "loss_on_padding",
    "mask_mismatch",
    "position_order",
    "repeated_start",
    "unsorted",
    "repeated_element",
    "shared_element",
    "wrong_id",
    "duplicate_key",
    "leaked_key",
    "check",
]

Code = Literal[
    "unreadable_file",
    "missing_column",
    "wrong_type",
    "type_drift",
    "empty_dataset",
    "stale_metadata",
    "dtype_too_narrow",
    "padding_outside_vocabulary",
    "duplicate_member",
    "model_mismatch",
    "capacity_exceeded",
    "gate_failed",
    "float_ids",
    "empty_file",
    "ambiguous_declaration",
    "skipped_file",
    "removed_file",
    "unfinished_job",
    "type_changed",
    "wrong_tokenizer",
    "end_not_learned",
    "vocabulary_changed",
    "drift",
    "suspect_column",
    "missing_partition",
    "undeclared_column",
]

# A likely cause. Violations and findings that share one are told once.
Cause = Literal[
    "cast_nan",
    "undeclared_padding",
    "off_by_one",
    "counted_from_zero",
    "signed_ids",
    "single_table",
    "another_run",
    "swapped",
    "log_of_zero",
    "missing_ids",
    "really_lengths",
    "other_convention",
    "absent_column",
    "declared_dtype",
    "sizes_differ",
    "file_gone",
    "wrong_tokenizer",
    "added_tokens",
    "shared_labels",
    "shifted_labels",
    "stale_packing",
]

ENOUGH_ROWS = 3  # fewer offenders than this agree by chance

# These spoil the rows that pass as well, so setting the others aside is no cure.
SPOILS_ALL_ROWS: frozenset[Cause] = frozenset(
    {
        "off_by_one",
        "counted_from_zero",
        "signed_ids",
        "single_table",
        "another_run",
        "swapped",
        "really_lengths",
        "other_convention",
        "wrong_tokenizer",
    }
)
SPOILING_FINDINGS: frozenset[Code] = frozenset({"wrong_tokenizer", "dtype_too_narrow"})

# For these, an example's value is a length and not an element.
SHOWN_AS_LENGTH: frozenset[Reason] = frozenset({"too_short", "too_long", "length_mismatch"})
# For these, the decoded text of an example is that of the end of its row.
CUT_AT_THE_END: frozenset[Reason] = frozenset({"no_targets", "too_long", "length_mismatch"})
SHOWN_AS_NULL: frozenset[Reason] = frozenset({"null_value", "null_element"})

# These mean that something was not scanned or not copied, so `warn` cannot excuse them.
NOT_SCANNED: frozenset[Code] = frozenset(
    {"unreadable_file", "missing_column", "wrong_type", "empty_dataset", "unfinished_job", "type_changed"}
)


@dataclass(frozen=True)  # unlike a `record`, it also refuses a user's assignment
class Finding:
    """A fault of a file, the data set or the declaration. An error fails the run whatever the budget."""

    code: Code
    severity: Severity
    file: str | None
    column: str | None
    message: str
    cause: Cause | None = None

    @classmethod
    def error(
        cls,
        code: Code,
        message: str,
        *,
        file: str | None = None,
        column: str | None = None,
        cause: Cause | None = None,
    ) -> Finding:
        return cls(code, "error", file, column, message, cause)

    @classmethod
    def warning(
        cls,
        code: Code,
        message: str,
        *,
        file: str | None = None,
        column: str | None = None,
        cause: Cause | None = None,
    ) -> Finding:
        return cls(code, "warning", file, column, message, cause)

    def sort_key(self) -> tuple[str, ...]:
        rank = "" if self.code == "wrong_tokenizer" else self.code  # It explains the others, so it is first.
        return self.severity, rank, self.column or "", self.file or "", self.message
