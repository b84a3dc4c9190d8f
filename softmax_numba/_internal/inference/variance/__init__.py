"""The covariance of the estimates, from the model or from how the rows were drawn."""
