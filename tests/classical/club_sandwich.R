# Writes club_sandwich.json: Rscript club_sandwich.R, in this folder. The data are in it too.
library(clubSandwich)
set.seed(3)
site <- rep(1:11, c(1, 4, 6, 6, 7, 7, 8, 8, 9, 9, 10))
n <- length(site)
d <- data.frame(site, x = round(rnorm(n), 2), z = round(rnorm(n), 2), treated = site %% 2, w = round(runif(n, 0.3, 3), 2))
eta <- 0.5 * d$x + 0.4 * d$treated + 0.4 * rnorm(11)[site]
d$y <- round(eta + rnorm(n), 2)
d$count <- rnbinom(n, size = 3, mu = exp(1.5 + eta))
d$trials <- rep_len(c(3, 9, 5), n)
d$hits <- rbinom(n, d$trials, plogis(eta))
d$cost <- round(rgamma(n, 4, 4 / exp(eta)), 3)
tight <- glm.control(1e-14, 100)

text <- function(v) paste0("[", paste(if (is.character(v)) dQuote(v, FALSE) else signif(v, 10), collapse = ", "), "]")
answers <- function(formula, family, link, weights = NULL) {
  f <- as.formula(formula)
  d$given <- if (is.null(weights)) 1 else d[[weights]]
  fit <- switch(family,
    gaussian = lm(f, d, weights = given),
    negative_binomial = glm(f, MASS::negative.binomial(MASS::glm.nb(f, d, control = tight)$theta), d, control = tight),
    glm(f, get(sub("gamma", "Gamma", family))(link), d, weights = given, control = tight)
  )
  # The weights are precisions, which is what inverse_var says.
  v <- vcovCR(fit, d$site, "CR2", inverse_var = TRUE)
  terms <- intersect(c("x", "z", "treated"), names(coef(fit)))
  each <- coef_test(fit, v, coefs = terms)
  joint <- Wald_test(fit, constrain_zero(terms), v, test = "HTZ")
  equal <- Wald_test(fit, constrain_equal(c("x", "z")), v, test = "HTZ")
  sprintf(
    '{"model": %s, "terms": %s,\n  "std_error": %s, "df": %s,\n  "joint": %s, "x = z": %s}',
    text(c(formula, family, link, weights)), text(terms), text(each$SE), text(each$df),
    text(with(joint, c(Fstat, df_denom, p_val))), text(with(equal, c(Fstat, df_denom, p_val)))
  )
}
cases <- c(
  answers("y ~ x + z + treated", "gaussian", "identity"),
  answers("y ~ x + z + treated", "gaussian", "identity", "w"),
  answers("y ~ x + z + factor(site)", "gaussian", "identity"),
  answers("count ~ x + z + treated", "poisson", "log"),
  answers("count ~ x + z + treated", "negative_binomial", "log"),
  answers("cbind(hits, trials - hits) ~ x + z + treated", "binomial", "logit"),
  answers("I(y > 0) ~ x + z + treated", "binomial", "probit"),
  answers("cost ~ x + z + treated", "gamma", "log", "w")
)
columns <- paste0('"', names(d), '": ', sapply(d, text), collapse = ",\n")
cat('{"data": {\n', columns, '\n}, "cases": [\n', paste(cases, collapse = ",\n"), "\n]}\n", sep = "", file = "club_sandwich.json")
