# Runs the examples of a package's manual, each as a test.
package <- commandArgs(trailingOnly = TRUE)[1]
library(package, character.only = TRUE)
pdf(NULL)
pages <- tools::Rd_db(package)
passes <- function(page) {
  file <- tempfile(fileext = ".R")
  tools::Rd2ex(page, file, commentDonttest = TRUE)
  set.seed(1)
  !file.exists(file) || !inherits(try(capture.output(source(file, local = new.env())), silent = TRUE), "try-error")
}
failures <- ifelse(vapply(pages, passes, TRUE), "", "<failure/>")
writeLines(c("<testsuite>", sprintf('<testcase name="%s">%s</testcase>', names(pages), failures), "</testsuite>"), "junit.xml")
