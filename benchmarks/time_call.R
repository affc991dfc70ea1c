# Rscript time_call.R DIRECTORY EXPRESSION COLUMN_COUNT
# Time EXPRESSION on the matrices `data` and `points` in DIRECTORY.
arguments <- commandArgs(trailingOnly = TRUE)
get_path <- function(name) file.path(arguments[1], name)
read_matrix <- function(name) {
  values <- readBin(get_path(name), "double", file.size(get_path(name)) / 8)
  matrix(values, ncol = as.integer(arguments[3]), byrow = TRUE)
}
data <- read_matrix("data")
points <- read_matrix("points")
call <- parse(text = arguments[2])
for (package in c("aplpack", "ddalpha", "ks", "KernSmooth", "mclust", "robustbase")) {
  if (grepl(paste0(package, "::"), arguments[2])) {
    suppressMessages(library(package, character.only = TRUE))
  }
}
# As `time_call` in timing.py. R's CPU time has a resolution of 1 ms, so short calls use wall time.
set.seed(1)
timings <- c()
# The first two calls load and byte-compile code, so they do not count towards the repetitions.
while (if (length(timings) < 3) sum(timings) < 1 else sum(timings[-(1:2)]) < 0.1) {
  cpu_start <- sum(proc.time()[1:2])
  wall_start <- Sys.time()
  value <- eval(call)
  wall_seconds <- as.numeric(Sys.time() - wall_start, units = "secs")
  timings <- c(timings, min(wall_seconds, sum(proc.time()[1:2]) - cpu_start + 0.002))
}
writeBin(as.double(c(min(timings), value)), get_path("result"))
