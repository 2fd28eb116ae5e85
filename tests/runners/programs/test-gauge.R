dyn.load(Sys.getenv("NATIVE"))
native <- function(action, address = 0) .C("call_from_r", as.integer(action), address)[[2]]
kept <- new.env()

test_that("lends", {
  kept$address <- native(2)
  expect_gt(kept$address, 0)
})
test_that("reads", {
  expect_equal(native(0), 0)
})
test_that("loses", {
  expect_equal(native(1), 0)
})
test_that("fails by itself", {
  expect_equal(1, 2)
})
test_that("gives back", {
  expect_equal(native(3, kept$address), 0)
})
