# mclust::densityMclust, which chooses a model and from 1 to 9 components by BIC.
library(mclust)

# With `extend`, the largest number of components doubles, up to half the number of rows, while
# the best number is above two thirds of it. Each doubling adds up to 6 numbers.
fit <- function(x, extend = FALSE) {
  models <- mclust.options("emModelNames")
  # These two take most of the time: on 30 columns, over seven minutes for 9 components.
  if (extend || ncol(x) > 15) models <- setdiff(models, c("EVE", "VVE"))
  bic <- mclustBIC(x, modelNames = models, verbose = FALSE)
  while (extend) {
    counts <- attr(bic, "G")
    largest <- max(counts)
    limit <- min(2 * largest, nrow(x) %/% 2)
    best <- counts[which(bic == max(bic, na.rm = TRUE), arr.ind = TRUE)[1, 1]]
    if (best <= 2 / 3 * largest || limit <= largest) break
    counts <- unique(c(counts, round(seq(largest, limit, length.out = 7))))
    bic <- mclustBIC(x, G = counts, modelNames = models, x = bic, verbose = FALSE)
  }
  densityMclust(x, x = bic, plot = FALSE, verbose = FALSE)
}

log_density <- function(model, y) predict(model, y, what = "dens", logarithm = TRUE)
