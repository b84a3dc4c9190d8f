"""The parts of scripts/benchmark.py. Each section prints Markdown tables."""
