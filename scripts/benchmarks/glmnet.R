# Serves glmnet to `processes.Process`.
# A request is ["path", folder, l1_ratio, grouped, standardize], where the folder holds X, y,
# penalties and folds as doubles. With no penalties, glmnet chooses its own. With folds, it
# cross-validates. The answer is [mean seconds of CPU time, penalties, objectives].
suppressMessages(library(glmnet))

ENOUGH <- 0.2  # seconds of repeats that steady a mean, as in cpu.py

read_doubles <- function(folder, name) {
  path <- file.path(folder, name)
  readBin(path, "double", file.size(path) / 8)
}

cpu_time <- function() sum(proc.time()[1:2])

json_list <- function(values) sprintf("[%s]", toString(sprintf("%.17g", values)))

# Our objective at each penalty of a path that has coefficients for every class.
objectives <- function(path, X, y, alpha, grouped) {
  n <- length(y)
  sizes <- lapply(path$beta, function(beta) rowSums(abs(beta)))
  used <- which(Reduce(`+`, sizes) > 0)
  betas <- lapply(path$beta, function(beta) as.matrix(beta[used, , drop = FALSE]))
  X <- X[, used, drop = FALSE]
  sapply(seq_along(path$lambda), function(i) {
    coef <- do.call(cbind, lapply(betas, function(beta) beta[, i]))
    scores <- sweep(X %*% coef, 2, path$a0[, i], "+")
    largest <- scores[cbind(seq_len(n), max.col(scores, "first"))]
    scores <- scores - largest
    own_class <- scores[cbind(seq_len(n), as.integer(y))]
    loss <- sum(log(rowSums(exp(scores))) - own_class)
    lasso <- if (grouped) sum(sqrt(rowSums(coef^2))) else sum(abs(coef))
    ridge <- sum(coef^2) / 2
    loss + n * path$lambda[i] * (alpha * lasso + (1 - alpha) * ridge)
  })
}

measure <- function(folder, alpha, grouped, standardize) {
  y <- factor(read_doubles(folder, "y"))
  n <- length(y)
  X <- matrix(read_doubles(folder, "X"), n)
  folds <- read_doubles(folder, "folds")
  penalties <- read_doubles(folder, "penalties")
  lambda <- if (length(penalties)) penalties / n else NULL  # glmnet divides its loss by n
  # A plain lasso on two classes has the same optimum with one vector as with two.
  family <- if (nlevels(y) == 2 && alpha == 1 && !grouped) "binomial" else "multinomial"
  type <- if (grouped) "grouped" else "ungrouped"
  run <- function(solver, ...) {
    suppressWarnings(solver(X, y, family = family, alpha = alpha, lambda = lambda,
                            standardize = standardize, type.multinomial = type, ...))
  }

  start <- cpu_time()
  runs <- 0
  while (cpu_time() - start < ENOUGH) {
    path <- if (length(folds)) run(cv.glmnet, foldid = folds + 1)$glmnet.fit else run(glmnet)
    runs <- runs + 1
  }
  seconds <- (cpu_time() - start) / runs

  if (family == "binomial") {
    path$beta <- list(0 * path$beta, path$beta)
    path$a0 <- rbind(0, path$a0)
  }
  values <- if (standardize) numeric() else objectives(path, X, y, alpha, grouped)
  sprintf("[%.17g, %s, %s]", seconds, json_list(n * path$lambda), json_list(values))
}

input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  inside_brackets <- substr(line, 2, nchar(line) - 1)
  request <- scan(text = inside_brackets, what = "", sep = ",", quiet = TRUE, strip.white = TRUE)
  if (request[1] == "warm_up") {
    glmnet(as.matrix(iris[1:4]), iris$Species, "multinomial", nlambda = 3)
    cat("null\n")
  } else {
    flags <- request[4:5] == "true"
    cat(measure(request[2], as.numeric(request[3]), flags[1], flags[2]), "\n")
  }
  flush(stdout())
}
