# The nested adaptive lasso in glmnet, with geras's ridge prior and spacing of penalties.
# It is given the lighter job: the ridge fit is not repeated in the inner folds.
suppressMessages(library(glmnet))
whole <- as(Matrix::readMM(commandArgs(TRUE)[1]), "CsparseMatrix")
y <- whole[, 1]
x <- whole[, -1]
x[, 1] <- (x[, 1] - mean(x[, 1])) / (2 * sd(x[, 1]))
chances <- numeric(length(y))
set.seed(0)
for (fold in 0:9) {
  test <- (seq_along(y) - 1) %% 10 == fold
  ridge <- glmnet(x[!test, ], y[!test], "binomial", alpha = 0, lambda = 4 / sum(!test), standardize = FALSE)
  weights <- c(0, 0, 1 / pmax(abs(as.numeric(ridge$beta))[-(1:2)], 1e-6))
  fit <- cv.glmnet(x[!test, ], y[!test], family = "binomial", type.measure = "auc", penalty.factor = weights,
                   standardize = FALSE, nlambda = 22, lambda.min.ratio = 0.8^21)
  chances[test] <- predict(fit, x[test, ], s = "lambda.min")
}
cat(sprintf("AUC %.4f\n", (mean(rank(chances)[y == 1]) - (sum(y) + 1) / 2) / sum(y == 0)))
