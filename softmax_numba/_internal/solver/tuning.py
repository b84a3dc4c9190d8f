"""The numbers that trade one cost against another. None of them can make a proof wrong.

The policy and the fallbacks name a few more of their own, and `methods.py` has each method's work.

Work is counted in multiply-adds of a dense product, from shapes and never from a clock, so that a
fit is reproducible. The estimated gap is half the Newton decrement, over the objective.
"""

# What things cost.
PYTHON_COST = 1.5e6  # the interpreter's share of one iteration
MEMORY_COST = 12  # streaming one value from memory
PARAMETER_COST = 200  # all of an iteration's arithmetic on one parameter
READING_COST = 100  # reading one byte of X that is not in memory
SPARSE_PAIR_COST = 500  # SciPy's sparse product, for each pair of values in a row
EIGH_COST = 6  # principal axes, for each cube of their number

# How large things may be.
MAX_FACTOR_SIZE = 4000  # a larger Cholesky factorisation would hold off Ctrl-C for over a second
SMALL_MODEL = 1000  # parameters, whose whole Hessian is quick to factorise and to send
LARGE_MODEL = 200_000  # parameters; arithmetic on more waits on memory, so less is stored
BLOCKS_BYTES = 512 << 20  # class blocks may take this much memory, or as much as X
DENSE_VALUES = 3e7  # the most rows x terms that the row span and whitening hold whole
HISTORY = 20  # steps that L-BFGS remembers; a large model keeps a quarter as many
SMALL_PASS = 1.2e6  # rows x terms x classes, up to which a path is solved in compiled code
SMALL_HESSIAN = 2e9  # rows x entries^2, past which that hands over to the general solver

# Which curvature to build, and when.
ADVANCE = 6  # iterations' worth of work that may go on curvature before any has gone on steps
LASSO_ADVANCE = 50  # the same where partial curvature would need a hundred iterations for a proof
PAYBACK = 2  # new curvature should save this many times its cost, since the saving is a guess
RECENT = 4  # estimated gaps that show the present rate of progress
NEWTON_REACH = 3e-6  # an estimated gap from which one more step, and then Newton's, end a fit
ROWS_PER_PARAMETER = 8  # a sample this large estimates curvature well...
SMALLEST_SAMPLE = 1000  # ...if it has this many rows too

# When to stop.
UNPROVEN_MARGIN = 1e-4  # with no proof to come, the estimated gap must fall this far below `tol`
PATIENCE = 20  # idle steps that show a stall; partial curvature's estimate can jump for a dozen
CRAWL = 40  # Newton steps; needing more suggests separation or dependent columns

# Steps.
SUFFICIENT = 1e-4  # the share of its promise that a step must keep (Armijo's rule)
OVERSHOOT = 0.02  # a Newton step cut to less than this met saturated probabilities: damp the next
LONGEST_STEP = 3  # in a row's score, that one entry's own curvature is trusted for

# Precision.
FLOAT32_WORK = 1e7  # a pass with less work than this gains too little from float32
FLOAT32_LASSO_WORK = 2e8  # the same for a lasso, whose proof needs more steps in float64
NEGLIGIBLE = 1e-8  # of the rows' weight: float32, and a first-order proof, lose a weaker penalty
OUTLYING = 0.01  # of a lasso's median threshold: a proof's own step takes the terms below it

# A lasso's support.
CANDIDATE = 0.75  # a zero whose slope is this share of its threshold may leave zero soon
GROWTH = 1.5  # candidates for each nonzero entry; their cost goes with the square...
FIRST_ENTRIES = 100  # ...and this many more
SWEEPS = 15  # of coordinate descent in a step; past that, L-BFGS gains more for the time

# Smaller problems.
WORKING_SET_SHARE = 0.85  # as `CANDIDATE`, where many more terms are near
CONTINUATION = 0.3  # a fall in the penalty that keeps Newton's method near its optimum...
ROUGH_TOL = 1e-3  # ...from a fit with this estimated gap
RESCAN_SHARE = 0.06  # of the terms; when more need a look, a pass over all of X is as quick
WIDE_RIDGE_PASSES = 60  # of a wide ridge on X itself; a row span that costs less is set up at once
