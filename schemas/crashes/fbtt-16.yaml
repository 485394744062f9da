# FBTT-Embedding issue 16: the ids, offsets and shapes were all valid, and this passes.
# It only warns, as the reporter ended by making the two `sparse` flags equal.
version: 1
model:
  kind: fbtt
  tables:
    compressed:
      num_embeddings: 1000
      embedding_dim: 64
      tt_p_shapes: [10, 10, 10]
      tt_q_shapes: [4, 4, 4]
      tt_ranks: [8, 8]
      sparse: true
  embedding_bags:
    plain:
      num_embeddings: 1000
      include_last_offset: false
      sparse: false  # fix: true
  features:
    items: {table: compressed, offsets: item_offsets}
    tags: {table: plain, offsets: tag_offsets}
