# mclust::densityMclust: a normal mixture chosen by BIC. Keys such as G and modelNames go to it.
library(mclust)

fit <- function(x, ...) densityMclust(x, ..., plot = FALSE, verbose = FALSE)

log_density <- function(model, y) predict(model, y, what = "dens", logarithm = TRUE)
