# ks::kde, unbinned, with the full bandwidth matrix that one of its selectors gives.
fit <- function(x, selector = "plugin") {
  selector <- match.arg(selector, c("plugin", "scv", "lscv", "normal"))
  if (ncol(x) == 1) {
    select_bandwidth <- switch(selector,
      plugin = ks::hpi, scv = ks::hscv, lscv = ks::hlscv, normal = ks::hns
    )
    return(list(x = x[, 1], bandwidth = select_bandwidth(x[, 1])))
  }
  select_bandwidth <- switch(selector,
    plugin = ks::Hpi, scv = ks::Hscv, lscv = ks::Hlscv, normal = ks::Hns
  )
  list(x = x, bandwidth = select_bandwidth(x))
}

log_density <- function(model, y) {
  kde <- if (ncol(y) == 1) {
    ks::kde(model$x, h = model$bandwidth, eval.points = y[, 1], binned = FALSE)
  } else {
    ks::kde(model$x, H = model$bandwidth, eval.points = y, binned = FALSE)
  }
  log(kde$estimate)
}
