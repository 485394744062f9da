"""What we pass, real trainers run untouched. What makes them raise, crash or rewrite an id, we refuse."""

import json
import subprocess
import sys

import numpy as np
import pytest

import datacheck
from tests.batches.support import faults, ids
from tests.support import ROOT, need_module

for module in "torch", "fbgemm_gpu", "torchrec":
    need_module(module)

import torch  # noqa: E402

CASES = 120


@pytest.fixture(scope="module")
def trials():
    command = [sys.executable, "-m", "tests.integration.real_trainers", str(CASES)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-4000:]
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


@pytest.mark.parametrize(
    ("trainer", "reaction"),
    [
        ("embedding", "raised"),
        ("embedding_bag", "raised"),
        ("fbgemm", "rewrote"),
        ("torchrec_bags", "raised"),
    ],
)
def test_whatever_passes_runs(trials, trainer, reaction):
    own = [trial for trial in trials if trial["trainer"] == trainer]
    assert len(own) == CASES
    assert [trial for trial in own if trial["ok"] and trial["outcome"] != "ran"] == []
    assert [trial for trial in own if not trial["change"] and not trial["ok"]] == []
    # The damage reaches both sides of the line.
    assert sum(trial["outcome"] == reaction for trial in own) >= 10
    assert any(trial["change"] and trial["ok"] for trial in own)


def test_guard_catches_padding_that_a_data_loader_adds_to_a_table_from_one():
    """Torch7's LookupTable looks up row id - 1, and so does this."""
    table = torch.nn.Embedding(3, 4)
    sentences = [torch.tensor(words) for words in ([3, 1], [2, 2], [1], [3, 2])]
    schema = {"columns": {"words": {"vocabulary": {"size": 3, "first": 1}}}}

    def loader(padding):
        def collate(rows):
            return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=padding)

        return torch.utils.data.DataLoader(sentences, batch_size=2, collate_fn=collate)

    def train(batches):
        for words in batches:
            table(words - 1).sum().backward()

    with pytest.raises(IndexError):
        train(loader(0))
    with pytest.raises(datacheck.ValidationFailed, match=r"(?s)Batch 1.*out_of_vocabulary"):
        train(datacheck.guard(loader(0), schema))
    train(datacheck.guard(loader(3), schema))


def test_tensors_that_numpy_cannot_take_as_they_are():
    dense = torch.tensor([[0.5, 1.0], [2.0, np.inf]], requires_grad=True)
    for tensor in dense, dense.bfloat16(), (dense * 2).T:
        assert faults({"x": tensor}, {"x": {}}) == {("x", "not_finite", 1, 1, "inf")}
    assert faults({"x": torch.ones(2).bfloat16()}, {"x": {"dtype": "float32"}}) == {("x", "wrong_type")}
    for tensor in (
        torch.eye(2).to_sparse(),
        torch.ones(2, device="meta"),
        torch.ones(2, dtype=torch.complex64),
    ):
        with pytest.raises(datacheck.UsageError, match="'x'"):
            datacheck.check_batch({"x": tensor}, {"columns": {"x": ids(2)}})


def test_a_lone_tensor_is_the_input_of_a_lone_table():
    table = torch.nn.Embedding(5, 4)
    assert [datacheck.check_batch(torch.tensor([[1, id]]), model=table).ok for id in (4, 5)] == [True, False]


def test_a_module_is_read_again_when_its_table_is_replaced():
    model, batch = torch.nn.ModuleDict({"user": torch.nn.Embedding(9, 4)}), {"user": torch.tensor([8])}
    assert datacheck.check_batch(batch, model=model).ok
    model["user"] = torch.nn.Embedding(8, 4)
    assert not datacheck.check_batch(batch, model=model).ok
