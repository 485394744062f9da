import json
import random
from pathlib import Path

import pyarrow as pa

import datacheck

PAD, START, END, IGNORE = 0, 1, 2, -100
LLAMA = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": 1000,
    "max_position_embeddings": 32,
    "pad_token_id": PAD,
    "bos_token_id": START,
    "eos_token_id": END,
}


def examples(count=20, width=16, pad=PAD):
    """A masked prompt, a learned answer, and padding on the right."""
    rng = random.Random(0)
    for _ in range(count):
        prompt = [START, *rng.sample(range(3, 1000), rng.randint(2, 6))]
        answer = [*rng.sample(range(3, 1000), 4), END]
        gap = width - len(prompt) - len(answer)
        yield {
            "input_ids": prompt + answer + [pad] * gap,
            "attention_mask": [1] * (width - gap) + [0] * gap,
            "labels": [IGNORE] * len(prompt) + answer + [IGNORE] * gap,
        }


def padded_left(row):
    tokens = sum(row["attention_mask"])
    return {name: cell[tokens:] + cell[:tokens] for name, cell in row.items()}


def packed(row, times=2):
    tokens = sum(row["attention_mask"])
    both = {name: row[name][:tokens] * times for name in ("input_ids", "labels")}
    return both | {"position_ids": [*range(tokens)] * times, "seq_lengths": [tokens] * times}


def check(rows, model=LLAMA, schema=None, **options):
    return datacheck.validate(pa.Table.from_pylist(list(rows)), schema, model=model, **options)


def remarks(report):
    """Each violation's rows, and each finding's severity."""
    violations = {(each.column, each.rule): each.rows for each in report.violations}
    return violations | {each.code: each.severity for each in report.findings}


def checkpoint(folder, config=LLAMA, **files):
    Path(folder).mkdir(exist_ok=True)
    for name, document in {"config": config, **files}.items():
        Path(folder, f"{name}.json").write_text(json.dumps(document))
    return folder
