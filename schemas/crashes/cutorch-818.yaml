# cutorch issue 818: the loader pads with 0, and Torch7's LookupTable starts at 1.
# The files hold no padding. `lint` catches it from this declaration, and `guard` in the batches.
version: 1
columns:
  words: {padding: {id: 0, side: right}}
model:
  kind: torch7
  tables:
    lookup:
      size: 10000
      mask_zero: false  # fix: true
  features:
    words: lookup
