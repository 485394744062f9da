# TorchRec's embedding configs. In Python, pass the configs or the module itself as `model=`.
version: 1
model:
  kind: torchrec
  tables:
    products: {num_embeddings: 4096, mode: sum, feature_names: [viewed, bought]}
    users: {num_embeddings: 1024, mode: mean, feature_names: [user]}
