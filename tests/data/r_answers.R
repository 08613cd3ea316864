# Writes r_answers.json: what R says of the bundled data. Run from the project's root with Rscript.
library(splines)
read <- function(name) read.csv(file.path("bayesreg/datasets", paste0(name, ".csv")), stringsAsFactors = TRUE)
sets <- sapply(c("bikes", "gala", "chickweight", "quine"), read, simplify = FALSE)
sets$chickweight$Diet <- factor(sets$chickweight$Diet)
rows <- c(1, 7, 16, 25)

describe <- function(data, formula, family = "gaussian", link = NULL, weights = NULL) {
  frame <- sets[[data]]
  frame_weights <- if (is.null(weights)) rep(1, nrow(frame)) else frame[[weights]]
  model <- as.formula(formula)
  strict <- glm.control(epsilon = 1e-13, maxit = 200)
  fit <- switch(family,
    gaussian = lm(model, frame, weights = frame_weights),
    negative_binomial = MASS::glm.nb(model, frame, control = strict),
    gamma = glm(model, Gamma("log"), frame, weights = frame_weights, control = strict),
    poisson = glm(model, poisson, frame, control = strict),
    binomial = glm(model, binomial(link), frame, control = strict)
  )
  table <- coef(summary(fit))
  errors <- function(v) unname(sqrt(diag(v)))
  answer <- list(
    data = data, formula = formula, family = family, link = link, weights = weights,
    estimate = I(unname(table[, 1])), std_error = I(unname(table[, 2])), p_value = I(unname(table[, 4])),
    fitted = unname(fitted(fit)[rows]), deviance = deviance(fit), aic = AIC(fit), bic = BIC(fit),
    robust = sapply(c("HC0", "HC1", "HC2", "HC3"), function(k) I(errors(sandwich::vcovHC(fit, k))), simplify = FALSE),
    clustered = I(errors(sandwich::vcovCL(fit, cluster = seq_len(nrow(frame)) %% 9, type = "HC1"))),
    leverage = unname(hatvalues(fit)[rows]), standardized = unname(rstandard(fit)[rows]),
    studentized = unname(rstudent(fit)[rows]), cooks_distance = unname(cooks.distance(fit)[rows]),
    pearson = unname(residuals(fit, "pearson")[rows]), deviance_residuals = unname(residuals(fit, "deviance")[rows]),
    vif = tryCatch(I(unname(as.matrix(car::vif(fit))[, 1])), error = function(e) NULL, warning = function(w) NULL)
  )
  if (family == "gaussian") {
    new <- frame[rows, ]
    far <- intersect(c("temp", "Time"), names(new))
    new[far] <- new[far] * 1.5 + 9
    bounds <- suppressWarnings(predict(fit, new, interval = "prediction", weights = frame_weights[rows]))
    answer <- c(answer, list(
      r_squared = summary(fit)$r.squared, adj_r_squared = summary(fit)$adj.r.squared,
      f_statistic = unname(summary(fit)$fstatistic[1]), lower = unname(bounds[, 2]), upper = unname(bounds[, 3]),
      sum_sq = I(anova(fit)[["Sum Sq"]])
    ))
  } else if (family != "negative_binomial") {
    answer$sequential_p <- I(anova(fit, test = if (family == "gamma") "F" else "Chisq")[-1, ] |> (\(t) t[[ncol(t)]])())
  } else {
    answer$theta <- fit$theta
  }
  answer
}

cases <- c(
  lapply(c(
    "rides ~ temp + I(temp^2)", "rides ~ poly(temp, 3) + weather", "rides ~ poly(temp, 2, raw = TRUE)",
    "rides ~ bs(temp, df = 5)", "rides ~ bs(temp, knots = c(5, 20), degree = 2)", "rides ~ ns(temp, 4) + workingday",
    "rides ~ ns(temp, knots = c(10, 20), Boundary.knots = c(0, 28))", "rides ~ .", "rides ~ . - day",
    "sqrt(rides) ~ (temp + workingday + weather)^2", "log(rides) ~ weather / temp", "rides ~ 0 + weather + scale(temp)",
    "rides ~ temp - 1", "rides ~ relevel(weather, ref = 'wet') * temp", "rides ~ C(weather, contr.sum) + temp",
    "rides ~ C(weather, contr.helmert)", "rides ~ weather:factor(workingday) + factor(workingday)",
    "rides ~ temp:I(day > 180)", "rides ~ temp + offset(2 * day) + offset(log(day))", "rides ~ temp %in% weather",
    "I(rides / 1000) ~ log(day, 2) + I(-temp^2 / 10) + ifelse(weather == 'wet', 1, 0)"
  ), describe, data = "bikes"),
  list(
    describe("bikes", "rides ~ temp + weather", weights = "day"),
    describe("gala", "Species ~ Area + Elevation + Nearest + Scruz + Adjacent"),
    describe("chickweight", "log(weight) ~ Time * Diet + I(Time^2) * Diet"),
    describe("quine", "Days ~ Eth + Sex + Age * Eth"),
    describe("quine", "Days ~ Eth + Sex + Age + Lrn", "poisson"),
    describe("quine", "Days ~ Eth + Sex + Age + Lrn", "negative_binomial"),
    describe("gala", "Species ~ log(Elevation) + offset(log(Area) / 3)", "poisson"),
    describe("bikes", "rides ~ temp + weather", "gamma"),
    describe("bikes", "rides ~ temp + weather", "gamma", weights = "day"),
    describe("quine", "Lrn ~ Days + Sex", "binomial", "logit"),
    describe("quine", "I(Days > 10) ~ Eth + Age", "binomial", "probit"),
    describe("quine", "cbind(Days, 100 - Days) ~ Eth + Age", "binomial", "cloglog")
  )
)
test <- cor.test(sets$gala$Species, sets$gala$Nearest)
one_sided <- cor.test(sets$gala$Species, sets$gala$Area, alternative = "greater")
correlation <- lapply(list(test, one_sided), function(t) unname(c(t$estimate, t$conf.int, t$statistic, t$parameter, t$p.value)))
lines <- vapply(cases, function(case) jsonlite::toJSON(case, digits = 12, auto_unbox = TRUE, null = "null"), "")
writeLines(c(
  sprintf('{"version": "%s", "correlation": %s, "cases": [', R.version.string, jsonlite::toJSON(correlation, digits = 12)),
  paste(lines, collapse = ",\n"), "]}"
), "tests/data/r_answers.json")
