# Writes outcomes.json. Run it in this folder.
suppressMessages({library(ordinal); library(sandwich); library(survival); library(nnet); library(pscl); library(metafor); library(glmmTMB)})
data <- function(name) read.csv(sprintf("../../bayesreg/datasets/%s.csv", name))
wine <- data("wine"); lung <- data("lung"); housing <- data("housing"); bcg <- data("bcg"); quine <- data("quine"); gala <- data("gala")
se <- function(v) unname(sqrt(diag(as.matrix(v))))
brief <- function(fit, keep, b = coef(fit), v = vcov(fit), ...)
  list(estimate = unname(b[keep]), std_error = se(v)[keep], log_lik = as.numeric(logLik(fit)), aic = AIC(fit), ...)
robust <- function(fit, keep, cluster)
  list(HC0 = se(sandwich(fit))[keep], clustered = se(vcovCL(fit, cluster = cluster, type = "HC0"))[keep])
ratios <- function(...) 2 * diff(sapply(list(...), function(fit) as.numeric(logLik(fit))))
of_tmb <- function(fit) brief(fit, 1:3, fixef(fit)$cond, vcov(fit)$cond)
out <- list()

fit <- clm(factor(rating) ~ temp + contact, data = wine); keep <- c(5, 6, 1:4)
polr_fit <- MASS::polr(factor(rating) ~ temp + contact, wine, Hess = TRUE, control = list(reltol = 1e-14))
out$ordinal <- c(brief(fit, keep, bic = BIC(fit), ratios = ratios(update(fit, . ~ 1), update(fit, . ~ temp), fit)), robust(polr_fit, 1:6, wine$judge))

housing$Sat <- factor(housing$Sat, c("Low", "Medium", "High"))
fit <- multinom(Sat ~ factor(Infl, c("Low", "Medium", "High")) + factor(Cont, c("Low", "High")), housing, weights = Freq, reltol = 1e-14, trace = FALSE, Hess = TRUE)
out$categorical <- brief(fit, 1:8, c(t(coef(fit))), ratios = ratios(update(fit, . ~ 1), update(fit, . ~ Infl), fit))

for (dist in c("weibull", "lognormal", "gaussian")) {
  fit <- survreg(Surv(time, status) ~ age + sex, lung, dist = dist)
  out[[dist]] <- c(brief(fit, 1:3, ratios = anova(fit)$Deviance[-1], residuals = unname(residuals(fit, "deviance")[1:8])),
    list(HC0 = se(vcov(update(fit, robust = TRUE)))[1:3]))
}

fit <- hurdle(Days ~ Eth + Sex | 1, quine, dist = "negbin", reltol = 1e-14)
out$hurdle <- brief(fit, 1:3)
fit <- hurdle(Days ~ Eth + Sex | Eth, quine, reltol = 1e-14)
out$hurdle_formula <- c(brief(fit, 1:5, coef(fit) * c(1, 1, 1, -1, -1)), list(HC0 = se(sandwich(fit))))
out$truncated <- of_tmb(glmmTMB(Days ~ Eth + Sex, quine[quine$Days > 0, ], family = truncated_nbinom2))
out$beta_binomial <- of_tmb(glmmTMB(cbind(Days, 100 - Days) ~ Eth + Sex, quine, family = glmmTMB::betabinomial))
out$ordered_beta <- of_tmb(glmmTMB(pmin(Days, 40) / 40 ~ Eth + Sex, quine, family = ordbeta, start = list(psi = c(-1, 1))))

exact <- list(threshold = 1e-12)
out$common_effect <- brief(rma(yi, sei = se, mods = ~latitude, data = bcg, method = "FE"), 1:2)
out$random_effects <- brief(rma(yi, sei = se, mods = ~latitude, data = bcg, method = "ML", control = exact), 1:2)
out$no_heterogeneity <- brief(rma(yi, sei = 4 * se, mods = ~latitude, data = bcg, method = "ML", control = exact), 1:2)

linked <- function(formula, family, data, ...) {
  fit <- glm(formula, family, data, control = list(epsilon = 1e-14, maxit = 500), ...)
  list(estimate = unname(coef(fit)), std_error = se(vcov(fit)), deviance = deviance(fit), HC0 = se(sandwich(fit)))
}
out$gaussian_log <- linked(Species ~ log(Area), gaussian("log"), gala)
out$gamma_inverse <- linked(time ~ age + sex, Gamma("inverse"), lung, start = c(0.003, 0, 0))
out$gamma_identity <- linked(time ~ age + sex, Gamma("identity"), lung, start = c(300, 0, 0))
out$poisson_identity <- linked(Days ~ Eth + Sex, poisson("identity"), quine, start = c(15, 0, 0))
out$binomial_log <- linked(I(status == 2) ~ age + sex, binomial("log"), lung, start = c(-1, 0, 0))
out$binomial_identity <- linked(I(status == 2) ~ age + sex, binomial("identity"), lung, start = c(0.5, 0, 0))
lines <- sprintf(' "%s": %s', names(out), sapply(out, jsonlite::toJSON, digits = I(8), auto_unbox = TRUE))
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "outcomes.json")
