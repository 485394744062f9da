# Paddle issue 182: max pooling over an empty sequence writes to row -1 in the backward pass.
# Empty sequences are valid LoD, so only the pooling makes them a fault.
# The fix is in the data: leave such rows out, or give them a token.
version: 1
model:
  kind: paddle
  tables:
    word_embedding: {size: 30000}
  features:
    words: {table: word_embedding, pooling: max}
