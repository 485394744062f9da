# A graph JSON (graph_to_json) holds only the layers. The rest is in the training script, and goes here.
version: 1
model:
  config: hugectr-graph.json
  input_key_type: I64                  # i64_input_key=True
  gpus: 2
  slot_size_array: [50000, 0, 8000]    # the reader's; a 0 shares the range of the next slot
  source: train/_file_list.txt
  # _metadata.json beside the data says which column fills which slot. Without one:
  # cats: [user, history, item]
