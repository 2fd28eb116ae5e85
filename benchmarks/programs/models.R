# Fits models to the groups of a table, and counts words.
set.seed(1)
table <- data.frame(group = sample(300, 1e5, TRUE), x = rnorm(1e5), z = runif(1e5))
table$y <- table$x * 2 + table$z + rnorm(1e5)
slopes <- sapply(split(table, table$group), function(part) coef(summary(lm(y ~ x + z, part)))["x", 1])
means <- aggregate(y ~ group, merge(table, data.frame(group = 1:300, slope = slopes)), mean)
words <- table(unlist(strsplit(gsub("[0-4]", " ", sprintf("%.6f", table$z)), " +")))
cat(round(mean(slopes), 3), nrow(means), length(words), "\n")
