# A Transformers model. `config: config.json` would supply all but `columns`.
version: 1
model:
  kind: transformers
  vocab_size: 30522
  max_positions: 512
  type_vocab_size: 2
  labels: classes
  num_labels: 3
  columns: {labels: label}    # where a column is not named as the model's argument is
