# The evidence of two grouped models by R's bridgesampling. From the project's root:
#   Rscript tests/analysis/bridgesampling.R > tests/analysis/bridgesampling.json
# The log posteriors are written out here and sampled by random-walk Metropolis, without any of the package's code.
suppressMessages({library(bridgesampling); library(lme4)})
set.seed(1)

# Reaction ~ Days + (Days | Subject). Each subject has the same days, so its rows are normal with one covariance.
reaction <- matrix(sleepstudy$Reaction, 10)
days <- cbind(1, 0:9)
sleep <- function(p, data = NULL) {
  scales <- exp(p[3:5]); r <- tanh(p[6])
  among <- diag(scales[2:3]) %*% matrix(c(1, r, r, 1), 2) %*% diag(scales[2:3])
  root <- chol(days %*% among %*% t(days) + diag(scales[1]^2, 10))
  scores <- backsolve(root, reaction - drop(days %*% p[1:2]), transpose = TRUE)
  sum(dnorm(scores, log = TRUE)) - 18 * sum(log(diag(root))) +
    dnorm(p[1], 250, 50, log = TRUE) + dnorm(p[2], 0, 20, log = TRUE) +
    sum(log(2) + dnorm(scales, 0, c(50, 50, 10), log = TRUE) + p[3:5]) +
    dbeta((r + 1) / 2, 2, 2, log = TRUE) + log((1 - r^2) / 2)
}

# incidence | trials(size) ~ period + (1 | herd), with each herd's effect as sd times a standard normal.
periods <- model.matrix(~ period, cbpp)
herds <- function(p, data = NULL) {
  sd <- exp(p[5]); z <- p[-(1:5)]
  chance <- plogis(drop(periods %*% p[1:4]) + sd * z[cbpp$herd])
  sum(dbinom(cbpp$incidence, cbpp$size, chance, log = TRUE)) + sum(dnorm(z, log = TRUE)) +
    dnorm(p[1], 0, 2, log = TRUE) + sum(dt(p[2:4], 4, log = TRUE)) + dexp(sd, 1, log = TRUE) + p[5]
}

metropolis <- function(log_posterior, start, covariance, count, thin) {
  steps <- t(chol(covariance)) * 2.38 / sqrt(length(start))
  draws <- matrix(0, count, length(start), dimnames = list(NULL, paste0("p", seq_along(start))))
  height <- log_posterior(start)
  for (k in seq_len(count * thin)) {
    proposal <- start + drop(steps %*% rnorm(length(start)))
    proposed <- log_posterior(proposal)
    if (log(runif(1)) < proposed - height) { start <- proposal; height <- proposed }
    if (k %% thin == 0) draws[k / thin, ] <- start
  }
  draws
}

answer <- function(log_posterior, start, thin) {
  top <- optim(start, log_posterior, method = "BFGS", control = list(fnscale = -1, maxit = 1000), hessian = TRUE)
  trial <- metropolis(log_posterior, top$par, solve(-top$hessian), 1000, thin)
  draws <- metropolis(log_posterior, trial[1000, ], cov(trial), 4000, thin)
  open <- setNames(rep(Inf, ncol(draws)), colnames(draws))
  seconds <- system.time(
    found <- bridge_sampler(draws, log_posterior, data = NULL, lb = -open, ub = open, silent = TRUE)
  )[["elapsed"]]
  list(log_evidence = found$logml, error = error_measures(found)$cv, seconds = seconds)
}

cat(jsonlite::toJSON(list(
  sleepstudy = answer(sleep, c(250, 10, 3.2, 3.2, 1.8, 0), 15),
  cbpp = c(answer(herds, c(-1.4, -1, -1, -1.5, -0.5, rep(0, 15)), 60), list(data = as.list(cbpp)))
), auto_unbox = TRUE, digits = 8), "\n")
