# yaml-language-server: $schema=datacheck.schema.json
# Rows that hold inputs ready for an EmbeddingBag, or a whole KeyedJaggedTensor.
version: 1
columns:
  tags: {vocabulary: {size: 30_000}}
  tag_offsets: {offsets: {of: tags, include_last: true, allow_empty: false}}
  tag_weights: {same_length_as: tags}

  # Ids and bag lengths, key after key. Each key becomes a list of bags named `values.<key>`.
  values: {keyed: {keys: [user, item], lengths: lengths}}
  values.user: {vocabulary: {size: 1_000_000}}
  values.item: {vocabulary: {size: 5_000_000}, length: [{}, {max: 50}]}  # at most 50 ids a bag
