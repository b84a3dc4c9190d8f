"""Standard errors, tests and marginal effects. docs/inference.md gives the formulas.

`infer` goes through these in order:

    study.py      reads the data, with formula/ if there is a formula
    fit_study.py  fits it, or refuses it with refusals/, and finds the errors with variance/
    estimate.py   is the result, which the public `Inference` wraps

The result's methods then use coefficients.py for its table, hypotheses.py for tests, profile.py for
profile limits, and effects/ for predictions and marginal effects.

Inside, a covariance is indexed [class, term, class, term], with zeros for one reference class. A
product or factorisation of that size runs `interruptibly`: it can take seconds.
"""
