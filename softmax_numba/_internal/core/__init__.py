"""The compiled mathematics. Start with `softmax.py`, beside `reference/softmax.py`."""
