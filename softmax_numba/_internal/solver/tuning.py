"""The numbers that trade one cost against another. None of them can make a proof wrong.

Work is counted in multiply-adds of a dense product, from shapes and never from a clock, so that a
fit is reproducible. An estimate, half the Newton decrement over the objective, guesses the gap.
"""

# What things cost.
PYTHON_COST = 1.5e6  # the interpreter's share of one iteration
MEMORY_COST = 12  # streaming one value from memory
PARAMETER_COST = 200  # all of an iteration's arithmetic on one parameter
READING_COST = 100  # reading one byte of X that is not in memory
SPARSE_PAIR_COST = 500  # a sparse product's, for each pair of values in a row
EIGH_COST = 6  # principal axes, for each cube of their number

# How large things may be.
MAX_FACTOR_SIZE = 4000  # a larger Cholesky factorisation would hold off Ctrl-C for over a second
WEAK_ENTRIES = 1000  # of a larger model, that may still have their whole Hessian
BLOCKS_BYTES = 512 << 20  # class blocks may take this much memory, or as much as X
DENSE_VALUES = 3e7  # the most rows x terms that the row span and whitening hold whole
LARGE_MODEL = 200_000  # parameters; arithmetic on more waits on memory, so less is stored
HISTORY, SHORT_HISTORY = 20, 5  # steps that L-BFGS remembers, and for a large model

# Which curvature to build, and when.
ADVANCE = 6  # iterations' worth of work that may go on curvature before any has gone on steps
LASSO_ADVANCE = 50  # the same where partial curvature would need a hundred iterations for a proof
PAYBACK = 2  # new curvature should save this many times its cost, since the saving is a guess
RECENT = 4  # estimates that show the present rate of progress
NEWTON_REACH = 3e-6  # an estimate from which one more step, and then Newton's, end a fit
ROWS_PER_PARAMETER, SMALLEST_SAMPLE = 8, 1000  # a sample this large estimates curvature well

# When to stop.
UNPROVEN_MARGIN = 1e-4  # with no proof to come, the estimate must fall this far below `tol`
PATIENCE = 20  # idle steps that show a stall; partial curvature's estimate can jump for a dozen
CRAWL = 40  # Newton steps; needing more suggests separation or dependent columns

# Steps.
SUFFICIENT = 1e-4  # the share of its promise that a step must keep (Armijo's rule)
OVERSHOOT = 0.02  # a Newton step cut to less than this met saturated probabilities: damp the next
LONGEST_STEP = 3  # in a row's score, that one entry's own curvature is trusted for
MOST_BEND = 0.3  # of the tangent's length; a path that bent more has met a kink

# Precision.
FLOAT32_WORK = 1e7  # a pass with less work than this gains too little from float32
FLOAT32_LASSO_WORK = 2e8  # the same for a lasso, whose proof needs more steps in float64
NEGLIGIBLE = 1e-8  # of the rows' weight: float32, and a first-order proof, lose a weaker penalty

# A lasso's support.
CANDIDATE = 0.6  # a zero whose slope is this share of its threshold may leave zero soon
GROWTH, FIRST_ENTRIES = 1.5, 100  # candidates for each nonzero, and more; cost is their square
SWEEPS = 15  # of coordinate descent in a step; past that, L-BFGS gains more for the time

# Smaller problems.
SMALL_PASS = 3e6  # rows x terms x classes, up to which a path is solved in compiled code
SMALL_HESSIAN = 1e9  # rows x entries^2, past which that hands over to the general solver
WORKING_SET_FROM = 1000  # parameters; a smaller lasso gains nothing from a working set
WORKING_SET_SHARE = 0.85  # as `CANDIDATE`, where many more terms are near
ROWS_PER_TERM = 10  # a smaller working set would save little beside the softmax of every row
CONTINUATION, ROUGH_TOL = 0.3, 1e-3  # a penalty's fall, and a fit's estimate, that keep Newton near
RESCAN_SHARE = 0.06  # of the terms; when more need a look, a pass over all of X is as quick
WIDE_RIDGE_PASSES = 60  # of a wide ridge on X itself; a row span that costs less is set up at once
