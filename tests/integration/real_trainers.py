"""Gives seeded batches, sound and damaged, to datacheck and to real trainers. Prints a JSON line for each.

Each step runs in a fork, as a trainer may crash on what it is given.
"""

import json
import os
import resource
import sys

import numpy as np
import torch
import torchrec
from fbgemm_gpu.split_embedding_configs import SparseType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import BoundsCheckMode, EmbeddingLocation
from fbgemm_gpu.split_table_batched_embeddings_ops_training import (
    ComputeDevice,
    SplitTableBatchedEmbeddingBagsCodegen,
)

import datacheck

SIZES = {"a": 7, "b": 40, "c": 300}
OUTCOMES = "ran", "raised", "rewrote"


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def bags(rng, sizes):
    """Key-major ids, and their lengths."""
    lengths = rng.integers(0, 4, (len(sizes), rng.integers(1, 6)))
    lengths[:, 0] += 1
    ids = np.concatenate([rng.integers(0, size, row.sum()) for size, row in zip(sizes, lengths, strict=True)])
    return torch.tensor(ids), torch.tensor(lengths.ravel())


def closed(lengths):
    return torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])


def damage(rng, parts, sizes):
    """Change one part at random. The result may or may not be sound."""
    name = pick(rng, *parts)
    part, how = parts[name].clone(), pick(rng, *["value"] * 5, "shorter", "longer", "type", "empty")
    if how == "value" and part.is_floating_point():
        how = "shorter"
    if how == "value":
        flat = part.view(-1)
        at, size = rng.integers(len(flat)), pick(rng, *sizes)
        flat[at] = int(pick(rng, -1, -2, 0, size - 1, size, flat[at] + 1, flat[at] - 1, 2**30, -(2**30)))
    elif how == "type":
        part = part.to(pick(rng, torch.int16, torch.int32, torch.uint32, torch.float64, torch.bfloat16))
    else:
        part = {
            "shorter": part[..., :-1],
            "longer": torch.cat([part, part[..., -1:]], -1),
            "empty": part[..., :0],
        }[how]
    parts[name] = part
    return f"{name} {how}"


def embedding(rng, damaged):
    table = torch.nn.Embedding(40, 4, padding_idx=pick(rng, None, 0, -1))
    parts = {"input": torch.tensor(rng.integers(0, 40, pick(rng, (5,), (3, 4))))}
    change = damaged and damage(rng, parts, [40])
    return change, datacheck.check_batch(parts, model=table), parts, lambda: table(**parts)


def embedding_bag(rng, damaged):
    mode, include_last = pick(rng, "sum", "mean", "max"), pick(rng, False, True)
    table = torch.nn.EmbeddingBag(40, 4, mode=mode, include_last_offset=include_last)
    ids, lengths = bags(rng, [40])
    parts = {"input": ids, "offsets": closed(lengths)[: None if include_last else -1]}
    if not include_last and pick(rng, False, False, True):
        parts = {"input": torch.tensor(rng.integers(0, 40, (3, 2)))}
    if mode == "sum":
        parts["per_sample_weights"] = torch.rand(parts["input"].shape, requires_grad=True)
    change = damaged and damage(rng, parts, [40])
    return change, datacheck.check_batch(parts, model=table), parts, lambda: table(**parts)


def keyed(parts, keys=SIZES):
    return torchrec.KeyedJaggedTensor(list(keys), **parts)


def fbgemm(rng, damaged):
    """In its default mode it mends its input in place, and goes on."""
    ids, lengths = bags(rng, SIZES.values())
    parts = {"values": ids, "offsets": closed(lengths), "weights": torch.rand(len(ids))}
    change = damaged and damage(rng, parts, SIZES.values())
    columns = {
        key: {"vocabulary": {"size": size}, "dtype": ["int32", "int64"]} for key, size in SIZES.items()
    }
    batch = keyed(
        {"values": parts["values"], "offsets": parts["offsets"].long(), "weights": parts["weights"]}
    )
    parts["offsets"] = batch.offsets_or_none()
    report = datacheck.check_batch(batch, {"columns": columns | {"*__weights": {"dtype": "float32"}}})

    def step():
        tables = SplitTableBatchedEmbeddingBagsCodegen(
            [(size, 4, EmbeddingLocation.HOST, ComputeDevice.CPU) for size in SIZES.values()],
            weights_precision=SparseType.FP32,
            bounds_check_mode=BoundsCheckMode.WARNING,
        )
        pooled = tables(parts["values"], parts["offsets"], parts["weights"])
        # It also mends the copies that it makes of narrower types.
        return None if tables.bounds_check_warning.any() else pooled

    return change, report, parts, step


def torchrec_bags(rng, damaged):
    is_weighted = pick(rng, False, True)
    configs = [
        torchrec.EmbeddingBagConfig(size, 4, f"{key} table", feature_names=[key])
        for key, size in SIZES.items()
    ]
    tables = torchrec.EmbeddingBagCollection(configs, is_weighted=is_weighted)
    keys = [str(key) for key in rng.permutation(list(SIZES))]
    ids, lengths = bags(rng, [SIZES[key] for key in keys])
    splits = {"lengths": lengths, "offsets": closed(lengths)}
    parts = {"values": ids} | {
        name: splits[name] for name in pick(rng, ["lengths"], ["offsets"], list(splits))
    }
    if is_weighted:
        parts["weights"] = torch.rand(len(ids))
    change = False
    if damaged and not rng.integers(8):
        change = "keys"
        keys = pick(rng, keys[:2], [*keys[:2], "d"], [*keys[:2], keys[0]], keys[::-1])
    elif damaged:
        change = damage(rng, parts, SIZES.values())
    for name in splits.keys() & parts.keys():  # The constructor itself refuses other types.
        parts[name] = parts[name] if parts[name].dtype == torch.int32 else parts[name].long()
    batch = keyed(parts, keys)
    before = dict(vars(batch))
    report = datacheck.check_batch(batch, model=tables)
    assert all(vars(batch)[name] is kept for name, kept in before.items()), "the check changed the batch"
    return change, report, parts, lambda: tables(batch).values()


def outcome_of(step, parts):
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return OUTCOMES[status] if 0 <= status < len(OUTCOMES) else "crashed"
    outcome = "raised"
    try:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
        before = {name: part.clone() for name, part in parts.items()}
        if (result := step()) is not None:
            result.sum().backward()
        is_intact = result is not None and all(torch.equal(parts[name], before[name]) for name in parts)
        outcome = "ran" if is_intact else "rewrote"
    finally:
        os._exit(OUTCOMES.index(outcome))


def main(cases):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    torch.set_num_threads(1)
    for trainer in embedding, embedding_bag, fbgemm, torchrec_bags:
        for seed in range(cases):
            torch.manual_seed(seed)
            change, report, parts, step = trainer(np.random.default_rng(seed), damaged=seed % 5 > 0)
            if not seed:
                step().sum().backward()  # what torch loads on first use, loaded once
            line = {"trainer": trainer.__name__, "seed": seed, "change": change, "ok": report.ok}
            print(json.dumps(line | {"outcome": outcome_of(step, parts)}), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
