"""Writes bambi.nc, so that the tests need no Bambi. Run it from tests/, with the benchmark extra."""

import bambi

import bayesreg as br

gala = br.datasets.load("gala").head(20)
model = bambi.Model("log(Species) ~ log(Area)", gala)
draws = model.fit(draws=600, chains=2, random_seed=1)
model.compute_log_likelihood(draws)
draws.to_netcdf("data/bambi.nc")
