# nn.Embedding and nn.EmbeddingBag. `config: model.safetensors` would supply the rows of each table.
version: 1
model:
  kind: pytorch
  tables:
    items: {num_embeddings: 5000, padding_idx: 0}
    tags: {num_embeddings: 300, mode: sum, include_last_offset: true, dtype: float32}
  features:
    history: items
    target: {table: items, cast_to: int64}    # the loader casts, so any stored type will do
    tag_ids: {table: tags, offsets: tag_offsets, weights: tag_weights}
