# Prints a package's data set as CSV, at full precision. A column that is not numeric holds
# "text" and the index of each value among the distinct ones.
arguments <- commandArgs(trailingOnly = TRUE)
package <- arguments[1]
name <- arguments[2]
exit_with_error <- function(...) {
  message(sprintf(...))
  quit(status = 1)
}
if (system.file(package = package) == "") {
  exit_with_error('the R package %1$s is missing; in R, run install.packages("%1$s")', package)
}
loaded <- new.env()
suppressWarnings(data(list = name, package = package, envir = loaded))
table <- tryCatch(
  as.data.frame(if (name %in% names(loaded)) loaded[[name]] else getExportedValue(package, name)),
  error = function(error) exit_with_error("the R package %s has no table %s", package, name)
)
table <- do.call(data.frame, c(table, check.names = FALSE))  # A matrix column becomes several.
table[] <- lapply(table, function(column) {
  if (is.numeric(column)) {
    sub("NA", "nan", sprintf("%.17g", as.numeric(column)))
  } else {
    ifelse(is.na(column), "nan", paste0("text", match(column, unique(column))))
  }
})
write.csv(table, row.names = FALSE)
