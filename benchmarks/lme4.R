# For mixed.py. `Rscript lme4.R PACKAGE DATA FORMULA FAMILY FILE` writes the data to FILE, and prints lme4's median
# seconds for the fit, its seconds with the table of coefficients (lmerTest's for a Gaussian), and the log likelihood.
suppressMessages(library(lmerTest))
given <- commandArgs(trailingOnly = TRUE)
frame <- get(data(list = given[2], package = given[1]))
formula <- as.formula(given[3])
write.csv(frame[all.vars(formula)], given[5], row.names = FALSE)

seconds <- function(call) {
  times <- c()
  while (length(times) < 2 || sum(times[-1]) < 0.5) {
    started <- Sys.time()
    fit <<- suppressWarnings(suppressMessages(call()))
    times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
    if (times[1] > 2.5) return(times[1])
  }
  median(times[-1])
}
if (given[4] == "gaussian") {
  alone <- seconds(function() lme4::lmer(formula, frame))
  height <- logLik(fit)
  with_table <- seconds(function() coef(summary(lmerTest::lmer(formula, frame))))
} else {
  alone <- seconds(function() glmer(formula, frame, given[4]))
  height <- logLik(fit); fitted <- fit
  with_table <- alone + seconds(function() coef(summary(fitted)))
}
cat(alone, with_table, format(as.numeric(height), digits = 12), "\n")
