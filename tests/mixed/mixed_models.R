# Writes mixed_models.json: two simulated frames, and R's fits to them and to bundled data. Run it in this folder.
suppressMessages({library(lmerTest); library(glmmTMB); library(ordinal); library(metafor); library(survival)})
bundled <- function(name) read.csv(sprintf("../../bayesreg/datasets/%s.csv", name))
set.seed(14)
n <- 240
d <- data.frame(a = sample(16, n, TRUE, prob = (1:16)^0.8), b = sample(9, n, TRUE), x = round(rnorm(n), 2),
  f = sample(c("p", "q", "r"), n, TRUE, prob = c(3, 2, 1)), w = sample(1:4, n, TRUE), room = sample(3, n, TRUE))
d$arm <- c("u", "v", "w")[d$a %% 3 + 1]
ua <- rnorm(16); slope <- rnorm(16); ub <- rnorm(9); rooms <- matrix(rnorm(48), 16)
d$y <- round(10 + d$x + (d$f == "q") + 1.5 * ua[d$a] + 0.6 * (slope[d$a] + ua[d$a]) * d$x + ub[d$b] +
  rooms[cbind(d$a, d$room)] + rnorm(n), 2)
noise <- rnorm(n)
d$alike <- round(d$x + noise - 0.8 * ave(noise, d$a), 2)
d$fan <- round(d$x + ua[d$a] * (1 + 0.5 * d$x) + resid(lm(noise ~ factor(d$a) * d$x)), 2)
eta <- 0.5 * d$x + 0.7 * ua[d$a]
d$yes <- rbinom(n, 1, plogis(eta + 0.8 * ub[d$b]))
d$hits <- rbinom(n, 8, plogis(eta + 0.5 * slope[d$a] * d$x))
d$count <- rpois(n, d$w * exp(0.5 + eta + 0.4 * ub[d$b]))
d$spread <- rnbinom(n, mu = exp(1.5 + eta), size = 3)
d$zeros <- rpois(n, exp(1.2 + eta)) * rbinom(n, 1, 0.75)
d$size <- signif(rgamma(n, 4, 4 / exp(eta)), 4)
d$share <- round(rbeta(n, 12 * plogis(eta), 12 * plogis(-eta)), 4)
d$uneven <- round(eta + rnorm(n) * exp(0.3 * d$x + 0.5 * slope[d$a]), 2)
d$row <- seq_len(n)
pairs <- data.frame(g = rep(1:300, each = 2), x = round(rnorm(600), 1))
pairs$y <- rbinom(600, 1, plogis(0.5 + pairs$x + 2.5 * rnorm(300)[pairs$g]))
out <- list(frames = list(simulated = d, pairs = pairs))
frames <- c(out$frames, sapply(c("sleepstudy", "chickweight", "wine", "bcg"), bundled, simplify = FALSE))

tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10), check.conv.singular = "ignore")
sds <- function(fit) I(sort(subset(as.data.frame(VarCorr(fit)), is.na(var2) & grp != "Residual")$sdcor))
brief <- function(table, fit, sd, ...) list(estimate = I(unname(table[, 1])), std_error = I(unname(table[, 2])),
  log_lik = as.numeric(logLik(fit)), sd = I(unname(sd)), ...)
linear <- function(formula, data = "simulated", reml = TRUE, weights = NULL) {
  frame <- frames[[data]]; frame$precision <- if (is.null(weights)) 1 else frame[[weights]]
  fit <- lmer(as.formula(formula), frame, REML = reml, weights = precision, control = tight)
  table <- coef(summary(fit)); tests <- anova(fit, type = 1)
  brief(table, fit, sds(fit), formula = formula, data = data, verb = if (reml) "reml" else "glm", weights = weights,
    sigma = sigma(fit), df = I(unname(table[, "df"])), aic = AIC(fit), bic = BIC(fit), singular = isSingular(fit),
    f_values = I(tests$`F value`), f_df = I(tests$DenDF), fitted = unname(fitted(fit)[1:5]))
}
out$linear <- list(
  unbalanced = linear("y ~ x + f + arm + (x | a)"),
  crossed = linear("y ~ x * f + (x | a) + (1 | b)"),
  nested = linear("y ~ arm + f + (1 | a/room)"),
  uncorrelated = linear("y ~ x + (x || a) + (1 | b) + (1 | a:room)"),
  weighted = linear("y ~ x + offset(0.5 * room) + (1 | a)", weights = "w"),
  no_intercept = linear("y ~ 0 + arm + x + (0 + f | a)"),
  zero_variance = linear("alike ~ x + arm + (1 | a)"),
  perfect_correlation = linear("fan ~ x + (x | a)"),
  maximum_likelihood = linear("y ~ x + arm + (x | a) + (1 | b)", reml = FALSE),
  chicks = linear("weight ~ Time * factor(Diet) + (Time | Chick)", "chickweight"))

exact <- function(...) glmerControl(optimizer = "bobyqa", tolPwrss = 1e-12, ...)
by_glmer <- function(formula, family, data = "simulated", ...) {
  fit <- glmer(as.formula(formula), frames[[data]], family, control = exact(), ...)
  brief(coef(summary(fit)), fit, sds(fit), formula = formula, data = data, family = family)
}
by_tmb <- function(formula, family, r_family, link = NULL, r = formula, ...) {
  fit <- glmmTMB(as.formula(r), d, r_family, ...)
  brief(coef(summary(fit))$cond, fit, sqrt(sapply(VarCorr(fit)$cond, c)), formula = formula, data = "simulated", family = family, link = link)
}
rated <- clmm(factor(rating) ~ temp + contact + (1 | judge), data = frames$wine)
out$laplace <- list(
  crossed_binary = by_glmer("yes ~ x + (1 | a) + (1 | b)", "binomial"),
  trials = by_glmer("cbind(hits, 8 - hits) ~ x + (x | a)", "binomial"),
  # glmer's Hessian, by differences, is 0.3% off here.
  exposure = by_tmb("count ~ x + offset(log(w)) + (1 | a) + (1 | b)", "poisson", poisson),
  effect_for_each_row = by_glmer("spread ~ x + (1 | a) + (1 | row)", "poisson"),
  probit = by_tmb("yes ~ x + (1 | a)", "binomial", binomial("probit"), "probit"),
  negative_binomial = by_tmb("spread ~ x + (1 | a)", "negative_binomial", nbinom2),
  gamma = by_tmb("size ~ x + (1 | a)", "gamma", Gamma("log")),
  beta = by_tmb("share ~ x + (1 | a)", "beta", beta_family()),
  zero_inflated = by_tmb("zeros ~ x + (1 | a)", "zero_inflated_poisson", poisson, ziformula = ~1),
  hurdle = by_tmb("zeros ~ x + (1 | a)", "hurdle_poisson", truncated_poisson, ziformula = ~1),
  sigma = by_tmb("uneven ~ x + (1 | a); sigma ~ x", "gaussian", gaussian, r = "uneven ~ x + (1 | a)", dispformula = ~x),
  ordinal = brief(coef(summary(rated))[5:6, ], rated, sqrt(rated$ST$judge^2), formula = "rating ~ temp + contact + (1 | judge)",
    data = "wine", family = "ordinal"))
out$quadrature <- by_glmer("y ~ x + (1 | g)", "binomial", "pairs", nAGQ = 25)

studies <- escalc("RR", ai = tpos, bi = tneg, ci = cpos, di = cneg, data = metadat::dat.bcg)
pooled <- rma(yi, vi, mods = ~ablat, data = studies, control = list(threshold = 1e-10))
out$frames$studies <- data.frame(y = c(studies$yi), s = sqrt(studies$vi), ablat = studies$ablat, study = studies$trial)
out$known_errors <- list(estimate = unname(coef(pooled)), std_error = pooled$se, sd = sqrt(pooled$tau2))

sleep <- frames$sleepstudy
fit <- lmer(Reaction ~ Days + (Days | Subject), sleep, control = tight); ml <- update(fit, REML = FALSE)
effects <- as.data.frame(ranef(fit)); level <- lmer(Reaction ~ Days + (1 | Subject), sleep)
out$sleepstudy <- list(modes = effects$condval, conditional_sd = effects$condsd, totals = unlist(coef(fit)$Subject, use.names = FALSE),
  leverage = unname(hatvalues(fit)[1:10]), cooks = unname(cooks.distance(fit)[1:10]),
  profile = unname(confint(ml, "theta_", quiet = TRUE)[c(1, 3, 2), ]),
  of_days = anova(update(ml, . ~ . - Days), ml)$Chisq[2], of_slopes = ranova(fit)$LRT[2], of_subjects = ranova(level)$LRT[2])
nested_binary <- lapply(c("yes ~ (1 | a)", "yes ~ x + (1 | a)", "yes ~ x + f + (1 | a)"), glmer, d, binomial, control = exact())
out$sequential <- 2 * diff(sapply(nested_binary, logLik))
jsonlite::write_json(out, "mixed_models.json", auto_unbox = TRUE, digits = I(8), dataframe = "columns", null = "null")
