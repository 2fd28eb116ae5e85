# Runs inside the watched program. Each test of testthat's runs in `test_code`, which tells the reporter of its start
# and its end. This adds a call before each of those two, and so no frame that a backtrace would show.
function(native) {
  ask <- function(...) .Call(native, enc2utf8(paste(...)))
  # The numbers of the running tests, from the innermost outwards.
  running <- character()

  begin <- function(test) {
    running <<- c(ask("begin", c(running, "")[1], paste(test, collapse = " ")), running)
  }

  finish <- function(reporter, test, code) {
    errors <- ask("finish", running[1])
    running <<- running[-1]
    if (nzchar(errors)) {
      place <- attr(code, "srcref")
      failure <- testthat::new_expectation("failure", errors, srcref = if (is.list(place)) place[[1]])
      failure$test <- test
      reporter$add_result(context = reporter$.context, test = test, result = failure)
    }
  }

  additions <- list(
    "reporter$start_test" = as.call(list(begin, quote(test))),
    "reporter$end_test" = as.call(list(finish, quote(reporter), quote(test), quote(code)))
  )
  added <- character()

  add_calls <- function(code) {
    called <- if (is.call(code[[1]])) deparse(code[[1]])[1] else ""
    if (called %in% names(additions)) {
      added <<- c(added, called)
      return(call("{", additions[[called]], code))
    }
    for (place in seq_along(code)) {
      if (is.call(code[[place]])) code[[place]] <- add_calls(code[[place]])
    }
    code
  }

  follow <- function() {
    package <- asNamespace("testthat")
    test_code <- package$test_code
    added <<- character()
    body(test_code) <- add_calls(body(test_code))
    stopifnot(identical(added, names(additions)), c("code", "reporter") %in% names(formals(test_code)))
    if (nzchar(ask("join"))) {
      unlockBinding("test_code", package)
      assign("test_code", test_code, envir = package)
      lockBinding("test_code", package)
    }
  }

  # The library is loaded again with its package, and the hook outlasts both.
  event <- packageEvent("testthat", "onLoad")
  hook <- structure(function(...) tryCatch(follow(), error = function(error) ask("unknown")), class = "seamsan")
  if (!any(vapply(getHook(event), inherits, NA, "seamsan"))) setHook(event, hook)
}
