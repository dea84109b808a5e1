# Ordinal factor analysis in six dimensions: Rscript mcmcpack.R MATRIX, a CSV of voters by roll calls.
# Two short chains are timed, so that their difference leaves out the set-up. They use every tenth roll call,
# because on all of them the function allocates 34 GB. The time per iteration is proportional to the vote count.
suppressMessages(library(MCMCpack))
votes <- read.csv(commandArgs(trailingOnly = TRUE)[1])
votes <- votes[seq(1, ncol(votes), by = 10)]
votes <- as.data.frame(lapply(votes, ordered))
votes <- as.matrix(as.data.frame(lapply(votes[sapply(votes, nlevels) > 1], as.integer)))
time_chain <- function(iterations) {
  system.time(capture.output(
    MCMCordfactanal(votes, factors = 6, burnin = iterations, mcmc = 2, lambda.start = 0, L0 = 1, seed = 1)
  ))[["elapsed"]]
}
setup_seconds <- time_chain(0)
iteration_seconds <- 10 * (time_chain(500) - setup_seconds) / 500
# By default the function runs 1,000 iterations of burn-in and keeps 20,000.
cat(sprintf('{"seconds per iteration": %f, "extrapolated seconds": %f}\n', iteration_seconds, 21000 * iteration_seconds))
