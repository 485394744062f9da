# NVIDIA's DLRM, checked on the Parquet files, before ids are narrowed and can wrap.
version: 1
model:
  kind: dlrm
  # `config: feature_spec.yaml` or `config: model_size.json` would supply the next three keys.
  categorical:
    user: {cardinality: 50000, dtype: int32}
    country: {cardinality: 120, dtype: int8}
  numerical: [price]
  label: clicked
  # The flags of main.py. One that is left out is not checked.
  embedding_dim: 64
  bottom_mlp_sizes: [512, 256, 64]
  embedding_type: joint_sparse
  interaction_op: cuda_dot
  hash_indices: false
