"""Standard errors, tests and marginal effects. docs/inference.md gives the formulas.

Inside, parameters belong to the centred and scaled terms, and a covariance is indexed
[class, term, class, term], with zeros for the class that is held still.
"""
