# Rscript glmnet.R FOLDER TYPE: prints glmnet's median time for a path, then each fit's objective.
suppressMessages(library(glmnet))
args <- commandArgs(trailingOnly = TRUE)
read <- function(name) as.matrix(read.table(file.path(args[1], name)))
X <- read("X"); y <- factor(read("y")); penalties <- c(read("penalties"))
fit <- function() {
  glmnet(X, y, "multinomial", lambda = penalties / nrow(X), standardize = FALSE,
         type.multinomial = args[2])
}
path <- fit()
seconds <- median(replicate(3, system.time(fit())[["elapsed"]]))
objectives <- sapply(seq_along(path$lambda), function(i) {
  coef <- sapply(path$beta, function(beta) beta[, i])
  scores <- sweep(X %*% coef, 2, path$a0[, i], "+")
  loss <- sum(log(rowSums(exp(scores))) - scores[cbind(seq_along(y), as.integer(y))])
  size <- if (args[2] == "grouped") sum(sqrt(rowSums(coef^2))) else sum(abs(coef))
  loss + penalties[i] * size
})
cat(sprintf("%.17g", c(seconds, objectives)))
