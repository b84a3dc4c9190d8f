"""Standard errors, tests and marginal effects. docs/inference.md gives the formulas.

`infer` goes through these in order:

    study.py       reads the data, with sampling.py and any formula (parsing.py)
    fitting.py     fits it, or refuses it with collinearity.py or separation_message.py
    covariance.py  finds the errors, with shares.py and blind_spots.py for a sandwich
    estimate.py    is the result, which the public `Inference` wraps

The result's methods then use hypotheses.py for tests, profile.py for profile limits, and margins.py
and averages.py for predictions and effects.

Inside, a covariance is indexed [class, term, class, term], with zeros for one reference class. A
product or factorisation of that size runs `interruptibly`: it can take seconds.
"""
