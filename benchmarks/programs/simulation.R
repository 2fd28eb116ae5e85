# Bootstraps a logistic regression, and clusters its data.
set.seed(1)
x <- matrix(rnorm(2e5), ncol = 10)
y <- rbinom(nrow(x), 1, plogis(x %*% seq(-1, 1, length.out = 10)))
draws <- replicate(60, {
  rows <- sample(nrow(x), replace = TRUE)
  glm.fit(x[rows, ], y[rows], family = binomial())$coefficients
})
groups <- cutree(hclust(dist(x[1:3000, ])), 5)
cat(round(mean(apply(draws, 1, sd)), 3), max(table(groups)), "\n")
