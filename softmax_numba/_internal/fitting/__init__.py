"""What users call. Each function reads its inputs, runs the solver and returns a result."""
