# yaml-language-server: $schema=datacheck.schema.json
# Sequences of clicks for a session-based model.
version: 1
vocabularies:
  items: {size: 5_000_000}
  devices: {values: [phone, tablet, desktop]}
columns:
  history:
    vocabulary: items
    length: {min: 1, max: 200}
    padding: {id: 0, side: right, min_ids: 2}
    repair: {too_long: keep_last}              # with --clean; `dwell` and `clicks` are cut to match
  dwell: {same_length_as: history, min: 0}
  clicks: {lengths: {of: history}}
  target: {vocabulary: items, allow: [-100]}   # the loss ignores -100, so it is never looked up
  device: {vocabulary: devices}
  age: {min: 0, max: 120, nullable: true, warn: [out_of_range]}
checks:
  ordered: end_time >= start_time
max_bad: 0.1%
