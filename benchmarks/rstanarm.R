# One timed rstanarm fit for sampling.py: Rscript rstanarm.R DATA FORMULA FAMILY QR CORES DRAWS_OUT
suppressMessages(library(rstanarm))
given <- commandArgs(trailingOnly = TRUE)
data <- read.csv(given[1], stringsAsFactors = TRUE)
formula <- as.formula(given[2])
grouped <- grepl("|", given[2], fixed = TRUE)
family <- switch(given[3],
  gaussian = gaussian(), binomial = binomial(), poisson = poisson(),
  negative_binomial = neg_binomial_2(), gamma = Gamma("log"), beta = mgcv::betar()
)
fit <- function(rows, ...) {
  if (given[3] == "ordinal") {
    name <- all.vars(formula)[1]
    rows[[name]] <- ordered(rows[[name]])
    return(suppressWarnings(stan_polr(formula, data = rows, prior = R2(0.5, "mean"), refresh = 0, seed = 1, ...)))
  }
  suppressWarnings((if (grouped) stan_glmer else stan_glm)(
    formula, data = rows, family = family, QR = given[4] == "QR", refresh = 0, seed = 1, ...
  ))
}
invisible(try(capture.output(fit(head(data, 2000), chains = 1, iter = 10)), silent = TRUE)) # Loads what a first fit loads.
cat("ready\n")
elapsed <- system.time(result <- fit(data, chains = 4, iter = 2000, cores = as.integer(given[5])))[["elapsed"]]
writeBin(c(elapsed, as.vector(as.array(result))), given[6])
