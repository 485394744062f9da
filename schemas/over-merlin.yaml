# yaml-language-server: $schema=datacheck.schema.json
# What a Merlin schema cannot say, added to the one that NVTabular wrote beside the data.
version: 1
extends: auto
columns:
  item_id-list: {length: {min: 2}, share: {of: unseen, max: 20%}}  # many unseen ids: the fit is stale
  category-list: {same_length_as: item_id-list}
  item_id-count: {vocabulary: null}  # Groupby gave this count the vocabulary of what it counts
