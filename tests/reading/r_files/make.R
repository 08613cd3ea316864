# Writes the files beside it: run `Rscript make.R` in this folder. Needs bit64, haven, hms and tibble.

frame <- data.frame(
  number = c(1.5, NA, -2), whole = c(1L, NA, 3L), flag = c(TRUE, NA, FALSE), rising = 1:3, falling = 7:5,
  id = bit64::as.integer64(c("9007199254740993", NA, "-5")),
  series = ts(c(4, 5, 6), start = c(2001, 2), frequency = 12),
  day = as.Date(c("2021-03-04", NA, "9999-12-31")),
  whole_day = structure(c(18690L, NA, -1L), class = c("IDate", "Date")),
  tokyo = as.POSIXct(c("2021-03-04 01:30:00", NA, "1969-07-21 11:56:00"), tz = "Asia/Tokyo"),
  wait = as.difftime(c(2, NA, 0.5), units = "weeks"),
  clock = hms::hms(c(30, NA, 3600)),
  dose = factor(c("low", NA, "high"), c("low", "mid", "high"), ordered = TRUE),
  asked = addNA(factor(c("yes", NA, "no"))),
  text = c("NA", NA, "Zo\u00eb"), latin = iconv(c("K\u00f6ln", "a", "b"), "UTF-8", "latin1"),
  spelt = as.character(c(100000L, NA, 7L)), spelt_real = as.character(c(0.1 + 0.2, NA, 1e5)),
  kept = I(c(7, 8, 9))
)
frame$scaled <- scale(c(10, 20, 30))
frame$named <- c(a = 1, b = 2, c = 3)
frame$answer <- haven::labelled(c(1, 2, 9), c(yes = 1, no = 2))
frame$spss <- haven::labelled_spss(c(1, 99, -8), c(refused = 99), na_values = 99, na_range = c(-9, -1))
frame$spss_whole <- haven::labelled_spss(c(1L, NA, 8L), c(unsure = 8L), na_range = c(8L, 9L))
frame$spss_text <- haven::labelled_spss(c("a", "x", "b"), c(refused = "x"), na_values = "x")
frame$stata <- haven::labelled(c(1, haven::tagged_na("a"), 3), c(gone = haven::tagged_na("a")))
frame$pair <- cbind(hit = 1:3, miss = 4:6)
frame$inner <- data.frame(u = c(0.5, 1, 2))
frame$lists <- list(1:2, NULL, "a")
saveRDS(frame, "columns.rds")

doses <- data.frame(x = c(1, 2, 4, 8), y = c(3, 5, 6, 12), row.names = c("a", "b", "c", "d"))
fit <- lm(y ~ x, doses)
counts <- glm(y ~ x, poisson, doses)
twice <- compiler::cmpfun(eval(bquote(function(x) .(function(y) y)(2 * x))))  # A function inside byte code.
place <- new.env()
bytes <- as.raw(1:5)
save(fit, counts, twice, place, bytes, doses, file = "workspace.RData")

# A data.table is a data frame with one more class, and a pointer to itself.
table <- structure(doses, class = c("data.table", "data.frame"), .internal.selfref = new("externalptr"))
saveRDS(list(tibble = tibble::as_tibble(doses), table = table, some = data.frame(x = 5:8)[c(4, 2), , drop = FALSE],
             none = doses[0, ]), "list.rds", compress = "xz")

odd <- doses
odd$when <- as.POSIXlt(c("2020-01-01", "2020-01-02", "2020-01-03", "2020-01-04"), tz = "UTC")
money <- doses
money$price <- structure(c(150, 250, 100, 5), class = "cents")
repeated <- setNames(doses, c("x", "x"))
save(odd, money, repeated, file = "refused.rda")

saveRDS(data.frame(town = rawToChar(as.raw(c(0x4b, 0xf6, 0x6c, 0x6e)))), "windows.rds", version = 2)

coded <- function(contrast) {
  frame <- data.frame(g = gl(4, 2, labels = c("a", "b", "c", "d")), y = c(1, 2, 4, 7, 3, 9, 12, 15))
  contrasts(frame$g) <- contrast
  frame
}
saveRDS(lapply(list(sum = contr.sum(4), helmert = contr.helmert(4), poly = contr.poly(4), named = "contr.sum",
                    third = contr.treatment(4, 3), sas = "contr.SAS", usual = contr.treatment(4),
                    custom = cbind(c(1, 1, -1, -1))), coded), "contrasts.rds")
