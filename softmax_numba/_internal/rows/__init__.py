"""Data sources. Each answers one question: sum this over your rows."""
