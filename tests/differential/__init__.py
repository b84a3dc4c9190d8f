"""`fit` on random problems, judged by a solver that shares no code with it."""
