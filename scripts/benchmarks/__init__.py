"""The parts of scripts/benchmark.py.

A module of `sections` plans tables, as jobs that each return rows, and `runner` runs the jobs.
`problems`, `factor_tables` and `tables` load the data. `cpu` and `ours` time a call.
`race` and `glmnet` time the peers, which run in `processes` of their own.
`held_out` times and judges both sides of a search.
"""
