# Text to a TF-IDF matrix on one thread: Rscript quanteda.R TEXTS MIN_DOCUMENTS, with a speech on each line.
suppressMessages(library(quanteda))
arguments <- commandArgs(trailingOnly = TRUE)
quanteda_options(threads = 1)
texts <- readLines(arguments[1], encoding = "UTF-8")
timing <- system.time({
  counts <- dfm(tokens(texts, remove_punct = TRUE, remove_numbers = TRUE))
  weights <- dfm_tfidf(dfm_trim(counts, min_docfreq = as.integer(arguments[2])))
})
cat(sprintf('{"CPU seconds": %f, "terms": %d}\n', sum(timing[1:2]), nfeat(weights)))
