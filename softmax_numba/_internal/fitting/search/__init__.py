"""Cross-validation. Start at `cv.py`."""
