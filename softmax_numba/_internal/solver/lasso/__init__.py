"""Directions for a lasso or an elastic net, each with its compiled loops, and the working set."""
