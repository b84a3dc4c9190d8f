"""Standard errors, tests and marginal effects. docs/inference.md gives the formulas.

Inside, a covariance is indexed [class, term, class, term], with zeros for the class that is held
still. A product or factorisation of that size runs `interruptibly`: it can take seconds.
"""
