# Two levels of LoD: a row's paragraphs are made of sentences, and those of words.
version: 1
model:
  kind: paddle
  tables:
    vocabulary: {size: 30000, padding_idx: 0}
  features:
    words: {table: vocabulary, pooling: max, lod: [paragraphs, sentences]}
