"""Rules on tokenized text: `mask_of`, `labels_of`, `positions_of` and `special`.

They compare lists element by element, on flat values. Each first makes a pass or two that sound data
leaves without suspects, and looks closely only at those.
"""
