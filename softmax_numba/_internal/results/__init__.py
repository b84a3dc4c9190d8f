"""What a fitted model is and does: its state, edits, predictions and plots.

`inference` builds on these. `stored/` is a layer above both, since it stores an `Inference` too.
"""
