"""The forms that collators give to tokens, and `checked` and `guard` around them."""

import pickle

import numpy as np
import pytest

import datacheck
from tests.tokens.support import LLAMA, remarks

IDS = np.array([[1, 5, 2, 1, 6, 2], [1, 7, 8, 9, 9, 2]])
POSITIONS = np.array([[0, 1, 2, 0, 1, 2], [0, 1, 2, 3, 4, 5]])
SCHEMA = {"columns": {"x": {"vocabulary": {"size": 10}}}}


def found(device="cpu", **batch):
    return remarks(datacheck.check_batch(batch, model=LLAMA, device=device))


@pytest.mark.parametrize(
    ("rows", "offsets", "fault"),
    [
        (1, [0, 3, 6], None),
        (2, [0, 3, 6, 12, 12, 12], None),
        (1, [0, 3, 5], ("cu_seq_lens_q", "offsets_end")),
        (2, [0, 3, 6], ("cu_seq_lens_q", "offsets_end")),
        (2, [0, 6, 3, 12], ("cu_seq_lens_q", "offsets_order")),
        (2, [0, 3, 6, 8, 12], ("position_ids", "position_order")),
    ],
)
def test_offsets_count_through_all_rows(rows, offsets, fault, device):
    batch = {"input_ids": IDS[:rows], "position_ids": POSITIONS[:rows], "cu_seq_lens_q": np.int32(offsets)}
    assert found(device, **batch, max_length_q=3) == ({fault: 1} if fault else {})


def test_flat_tokens_with_their_offsets():
    batch = {
        "input_ids": IDS[0],
        "labels": IDS[0],
        "position_ids": POSITIONS[0],
        "cu_seqlens": np.int32([0, 3, 6]),
    }
    assert found(**batch) == {}
    assert found(**batch | {"labels": IDS[1]}) == {("labels", "label_mismatch"): 2}


def test_one_row_of_positions_serves_all(device):
    assert found(device, input_ids=IDS, position_ids=POSITIONS[1:]) == {}
    assert found(device, input_ids=IDS, position_ids=POSITIONS[1:] * 2) == {
        ("position_ids", "position_order"): 2
    }
    assert found(device, input_ids=IDS, position_ids=POSITIONS[1:, :5]) == {
        ("position_ids", "length_mismatch"): 2
    }


def test_labels_and_masks_on_any_device(device):
    assert found(device, input_ids=IDS, labels=IDS, attention_mask=IDS > 0) == {}
    assert found(device, input_ids=IDS, labels=IDS, attention_mask=IDS != 2) == {
        ("labels", "loss_on_padding"): 2
    }


@pytest.mark.parametrize(
    ("batch", "fault"),
    [
        ({"input_ids": IDS.astype(np.uint16)}, "wrong_type"),
        ({"input_ids": IDS.astype(np.float32)}, "wrong_type"),
        ({"input_ids": IDS, "labels": IDS.astype(np.int32)}, "wrong_type"),
        ({"input_ids": IDS[:, :0]}, ("input_ids", "too_short")),
        ({"input_ids": IDS[:0]}, "empty_dataset"),
    ],
)
def test_what_a_model_cannot_take(batch, fault):
    assert found(input_ids=IDS.astype(np.int32), labels=IDS) == {}
    assert fault in found(**batch)


def collate(examples):
    return {"x": np.array(examples)}


collate.tokenizer = "its own"


def test_a_checked_collate_function():
    checked = datacheck.checked(collate, SCHEMA)
    for each in checked, pickle.loads(pickle.dumps(checked)):
        assert each([1, 2])["x"].tolist() == [1, 2] and each.tokenizer == "its own"
        with pytest.raises(datacheck.ValidationFailed, match="out_of_vocabulary") as caught:
            each([1, 10])
        assert caught.value.report.violations[0].examples[0].row == 1
    with pytest.raises(datacheck.SchemaError):
        datacheck.checked(collate, {"colums": {}})
    with pytest.raises(datacheck.UsageError, match="collate function"):
        datacheck.checked([collate([1])], SCHEMA)


def test_a_guard_can_skip(caplog):
    loader = [collate([id]) for id in (1, 10, 2, 11)]
    guarded = datacheck.guard(loader, SCHEMA, on_error="skip")
    assert [batch["x"][0] for _ in range(2) for batch in guarded] == [1, 2, 1, 2]
    assert guarded.skipped == len(caplog.messages) == 4 and "Batch 3: FAILED" in caplog.messages[1]
    with pytest.raises(datacheck.UsageError, match="raise or skip"):
        datacheck.guard(loader, SCHEMA, on_error="ignore")
