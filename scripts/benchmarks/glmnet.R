# Serves glmnet to `processes.Process`. A request is [job, folder, l1_ratio, grouped], where the
# folder holds X, y, penalties and folds as doubles. With no penalties, glmnet chooses its own.
# The answer is [mean seconds of CPU time, penalties, objectives].
suppressMessages(library(glmnet))

measure <- function(job, folder, alpha, grouped) {
  read <- function(name) readBin(file.path(folder, name), "double", file.size(file.path(folder, name)) / 8)
  y <- factor(read("y")); n <- length(y); X <- matrix(read("X"), n); folds <- read("folds")
  lambda <- if (length(read("penalties"))) read("penalties") / n
  # A plain lasso on two classes has the same optimum with one vector as with two.
  family <- if (nlevels(y) == 2 && alpha == 1 && !grouped) "binomial" else "multinomial"
  type <- if (grouped) "grouped" else "ungrouped"
  run <- function(solver, ...) {
    suppressWarnings(solver(X, y, family = family, alpha = alpha, lambda = lambda,
                            standardize = FALSE, type.multinomial = type, ...))
  }
  clock <- function() sum(proc.time()[1:2])
  start <- clock(); runs <- 0
  while (clock() - start < 0.2) {
    path <- if (job == "fit_cv") run(cv.glmnet, foldid = folds + 1)$glmnet.fit else run(glmnet)
    runs <- runs + 1
  }
  seconds <- (clock() - start) / runs
  if (family == "binomial") {
    path$beta <- list(0 * path$beta, path$beta)
    path$a0 <- rbind(0, path$a0)
  }
  used <- which(Reduce(`+`, lapply(path$beta, function(beta) rowSums(abs(beta)))) > 0)
  betas <- lapply(path$beta, function(beta) as.matrix(beta[used, , drop = FALSE]))
  objectives <- sapply(seq_along(path$lambda), function(i) {
    coef <- do.call(cbind, lapply(betas, function(beta) beta[, i]))
    scores <- sweep(X[, used, drop = FALSE] %*% coef, 2, path$a0[, i], "+")
    scores <- scores - scores[cbind(seq_len(n), max.col(scores, "first"))]
    loss <- sum(log(rowSums(exp(scores))) - scores[cbind(seq_len(n), as.integer(y))])
    lasso <- if (grouped) sum(sqrt(rowSums(coef^2))) else sum(abs(coef))
    loss + n * path$lambda[i] * (alpha * lasso + (1 - alpha) * sum(coef^2) / 2)
  })
  json <- function(values) toString(sprintf("%.17g", values))
  sprintf("[%s, [%s], [%s]]", json(seconds), json(n * path$lambda), json(objectives))
}

input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  request <- scan(text = substr(line, 2, nchar(line) - 1), what = "", sep = ",", quiet = TRUE,
                  strip.white = TRUE)
  if (request[1] == "warm_up") {
    glmnet(as.matrix(iris[1:4]), iris$Species, "multinomial", nlambda = 3)
    cat("null\n")
  } else {
    cat(measure(request[1], request[2], as.numeric(request[3]), request[4] == "true"), "\n")
  }
  flush(stdout())
}
