# HugeCTR issue 41: the Criteo sample had 801,807 table rows for 1,737,715 possible keys.
# Every id is in range. `lint` compares the slot sizes with the rows, `validate` the distinct keys.
version: 1
model:
  kind: hugectr
  input_key_type: I64
  gpus: 1
  slot_size_array: [1461, 558, 335378, 211710, 306, 20, 12136, 634, 4, 51298, 5302, 332600, 3179,
                    27, 12191, 301211, 11, 4841, 2086, 4, 324273, 17, 16, 79734, 96, 58622]
  embeddings:
    sparse_embedding1:
      max_vocabulary_size_per_gpu: 801807  # fix: 1737715
