# yaml-language-server: $schema=datacheck.schema.json
# Click logs with one id a column, as DLRM and HugeCTR train on.
version: 1
columns:
  "C*": {dtype: [int32, int64], vocabulary: {size: 10_000_000}}  # for every id column ...
  C6: {vocabulary: {size: 4}}                                    # ... but a name overrides a pattern
  C9: {vocabulary: {size: 63}, cast_to: int8}                    # every id must survive the trainer's cast
  "I*": {}                                                       # present, not null and finite
  label: {min: 0, max: 1, mean: {min: 0.01}}                     # a day without clicks is an outage
rows: {min: 1_000_000}
max_bad: 0.01%                                                   # of the whole, and of each partition
