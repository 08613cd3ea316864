# Writes adjusted_tests.json. Run it in this folder.
suppressMessages({library(car); library(sandwich); library(ordinal); library(nnet); library(survival); library(lmerTest); library(emmeans)})
options(contrasts = c("contr.sum", "contr.poly"))
data <- function(name) read.csv(sprintf("../../bayesreg/datasets/%s.csv", name), stringsAsFactors = TRUE)
quine <- data("quine"); chicks <- data("chickweight"); housing <- data("housing"); lung <- data("lung"); bikes <- data("bikes")
tests <- function(table, statistic, df = "Df") {
  table <- table[!rownames(table) %in% c("(Intercept)", "Residuals"), ]
  list(statistic = table[[grep(statistic, names(table))[1]]], df = table[[df]], p_value = table[[grep("^Pr", names(table))]])
}
both <- function(fit, statistic, ...) list("2" = tests(Anova(fit, type = 2, ...), statistic), "3" = tests(Anova(fit, type = 3, ...), statistic))
se <- function(v) unname(sqrt(diag(v)))
out <- list()

out$three_way <- both(lm(Days ~ Eth * Sex * Age, quine), "F value")
out$slopes <- both(lm(weight ~ Time * factor(Diet), chicks), "F value")
out$weighted <- both(lm(weight ~ Time * factor(Diet), chicks, weights = 1 / (Time + 1)), "F value")
out$nested <- both(lm(Days ~ Eth / Age + Sex, quine), "F value")
out$robust <- both(lm(Days ~ Eth * Age + Sex, quine), "F", white.adjust = "hc3")
out$poisson <- both(glm(Days ~ Eth * Age + Sex, poisson, quine), "LR Chisq")
out$gamma <- both(glm(weight ~ Time * factor(Diet), Gamma("log"), chicks), "F value", test.statistic = "F")
out$ordinal <- both(MASS::polr(factor(Sat, c("Low", "Medium", "High")) ~ Infl * Type + Cont, housing, weights = Freq, control = list(reltol = 1e-14)), "LR Chisq")
out$categorical <- both(multinom(Sat ~ Infl * Cont + Type, housing, weights = Freq, reltol = 1e-14, trace = FALSE), "LR Chisq")
out$weibull <- list("2" = tests(Anova(survreg(Surv(time, status) ~ age * factor(sex), lung), type = 2), "LR Chisq"))
of_mixed <- function(fit) lapply(list("2" = 2, "3" = 3), function(type) {
  table <- anova(fit, type = type)
  c(tests(table, "F value", "NumDF"), list(df_residual = table$DenDF))
})
out$mixed <- of_mixed(lmer(weight ~ factor(Diet) * factor(Time > 10) + (1 | Chick), chicks))
out$mixed_binomial <- both(lme4::glmer(Days > 10 ~ Eth * Sex + (1 | Age), quine, binomial), "Chisq")

fit <- lm(Days ~ Age * Lrn + Eth, quine)
joint <- as.data.frame(joint_tests(fit)); joint <- joint[match(c("Age", "Lrn", "Eth", "Age:Lrn"), joint$`model term`), ]
cells <- as.data.frame(emmeans(fit, c("Lrn", "Age")))
out$empty_cell <- list("2" = tests(Anova(fit, type = 2), "F value"), "3" = list(statistic = joint$F.ratio, df = joint$df1),
  means = cells$emmean, errors = cells$SE)

options(contrasts = c("contr.treatment", "contr.poly"))
out$hac <- list(
  gaussian = se(vcovHAC(lm(rides ~ temp + I(temp^2), bikes))),
  level = se(vcovHAC(lm(rides ~ 1, bikes))),
  poisson = se(vcovHAC(glm(rides ~ temp, poisson, bikes))))
two_way <- function(fit, type) se(vcovCL(fit, cluster = ~ Chick + Time, type = type))
out$two_way <- list(
  HC1 = two_way(lm(weight ~ Time + I(Diet > 2), chicks), "HC1"),
  HC0 = two_way(glm(weight ~ Time + I(Diet > 2), poisson, chicks), "HC0"),
  fixed = two_way(lm(weight ~ I(Time * (Diet > 2)) + factor(Chick) + factor(Time), chicks), "HC1")[2])
writeLines(jsonlite::toJSON(out, digits = 10, auto_unbox = TRUE, na = "null"), "adjusted_tests.json")
