"""The `model:` keys for HugeCTR, under HugeCTR's own names."""

from __future__ import annotations

from typing import Literal

from datacheck.adapters.trainers.base import Positive
from datacheck.schema.parsing import OneOrMore, Spec
from datacheck.schema.values import Count, Number

Optimizer = Literal["SGD", "MomentumSGD", "Nesterov", "AdaGrad", "RMSProp", "Adam", "Ftrl"]
UpdateType = Literal["Local", "Global", "LazyGlobal"]


class Input(Spec):
    slot_num: Positive
    nnz_per_slot: OneOrMore[Positive] | None = None
    is_fixed_length: bool = False
    max_feature_num_per_sample: Positive | None = None  # up to v3.0
    max_nnz: Positive | None = None  # up to v3.0


class Embedding(Spec):
    bottom: str | None = None  # its input; may be left out where there is one
    type: str = "DistributedSlotSparseEmbeddingHash"
    embedding_vec_size: Positive | None = None
    workspace_size_per_gpu_in_mb: Number | None = None
    max_vocabulary_size_per_gpu: Count | None = None
    max_vocabulary_size_global: Count | None = None
    slot_size_array: tuple[Count, ...] | None = None
    optimizer: Optimizer | None = None
    update_type: UpdateType | None = None


class HugectrSettings(Spec):
    format: Literal["Parquet", "Norm", "Raw", "RawAsync"] = "Parquet"
    source: OneOrMore[str] | None = None
    eval_source: OneOrMore[str] | None = None
    input_key_type: Literal["I32", "I64"] | None = None
    gpus: Positive | None = None
    optimizer: Optimizer | None = None
    update_type: UpdateType | None = None
    label_dim: Count | None = None
    dense_dim: Count | None = None
    slot_size_array: tuple[Count, ...] | None = None
    slot_order: Literal["index", "listed"] = "index"  # of `cats` in _metadata.json; listed up to v3.0.1
    inputs: dict[str, Input] | None = None
    embeddings: dict[str, Embedding] | None = None

    # In place of _metadata.json.
    cats: OneOrMore[str] | None = None
    conts: OneOrMore[str] | None = None
    labels: OneOrMore[str] | None = None
