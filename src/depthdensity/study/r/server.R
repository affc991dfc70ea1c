# Serves one estimator's script to r_process.py, until the pipe of requests closes.
# A request is an R call, as text, and a matrix; a reply is numbers, text or an error's message.
local({
  arguments <- commandArgs(trailingOnly = TRUE)
  requests <- file(arguments[1], "rb", raw = TRUE)
  replies <- file(arguments[2], "wb", raw = TRUE)
  models <- new.env()
  fit <- NULL

  # Returns the packages that `code` passes as the first argument to any of `function_names`.
  find_packages <- function(code, function_names) {
    if (!is.call(code) && !is.expression(code)) return(character())
    nested <- unlist(lapply(as.list(code), find_packages, function_names))
    is_match <- is.call(code) && length(code) > 1 && is.name(code[[1]]) &&
      as.character(code[[1]]) %in% function_names && !("character.only" %in% names(code))
    unique(c(if (is_match) as.character(code[[2]])[1], nested))
  }

  load_script <- function(path) {
    code <- parse(path, encoding = "UTF-8")
    used <- find_packages(code, c("library", "require", "::", ":::"))
    uninstalled <- used[vapply(used, function(name) system.file(package = name) == "", TRUE)]
    # A package that the script tests with requireNamespace is optional.
    required <- setdiff(uninstalled, find_packages(code, "requireNamespace"))
    if (length(required)) {
      stop(sprintf('the R package %1$s is missing; in R, run install.packages("%1$s")', required[1]))
    }
    suppressPackageStartupMessages(source(path, encoding = "UTF-8"))
    for (name in c("fit", "log_density")) {
      if (!exists(name, globalenv(), mode = "function", inherits = FALSE)) {
        stop("it must define fit <- function(x) and log_density <- function(model, y)")
      }
    }
    fit <<- compiler::cmpfun(globalenv()$fit)  # Compiled here, so that no timed fit includes it.
    format_version <- function(name) paste(name, packageVersion(name))
    versions <- vapply(c("base", setdiff(used, uninstalled)), format_version, "")
    c(paste(versions, collapse = ", "), names(formals(fit))[-1])
  }

  fit_model <- function(id, options, unused_ids) {
    rm(list = intersect(unused_ids, names(models)), envir = models)
    x <- points  # R evaluates arguments lazily: a model that is a closure may read x much later.
    start_time <- proc.time()
    models[[id]] <- do.call(fit, c(list(quote(x)), options))
    sum(summary(proc.time() - start_time)[1:2])
  }

  score_model <- function(id) as.numeric(globalenv()$log_density(models[[id]], points))

  # A matrix is the kernel's covariance, so its bandwidths are the SDs along its principal axes.
  get_bandwidth <- function(id) {
    model <- models[[id]]
    bandwidth <- if (is.list(model) || is.environment(model)) model[["bandwidth"]]
    if (!is.numeric(bandwidth)) return(numeric())
    if (is.matrix(bandwidth) && nrow(bandwidth) == ncol(bandwidth)) {
      return(sqrt(eigen(bandwidth, symmetric = TRUE, only.values = TRUE)$values))
    }
    as.numeric(bandwidth)
  }

  # `kind` is 0 for numbers, 1 for text and 2 for an error.
  send_reply <- function(kind, value) {
    if (is.character(value)) value <- charToRaw(enc2utf8(paste(value, collapse = "\n")))
    writeBin(as.integer(c(kind, length(value))), replies)
    writeBin(value, replies)
    flush(replies)
  }

  # The header holds the seed, the length of the call in bytes, and the shape of the matrix.
  while (length(header <- readBin(requests, "integer", 4)) == 4) {
    request <- rawToChar(readBin(requests, "raw", header[2]))
    points <- matrix(readBin(requests, "double", header[3] * header[4]), header[3], header[4])
    set.seed(header[1])
    value <- tryCatch(eval(str2lang(request)), error = identity)
    if (inherits(value, "error")) {
      send_reply(2, conditionMessage(value))
    } else {
      send_reply(if (is.character(value)) 1 else 0, value)
    }
  }
})
