arguments <- commandArgs(trailingOnly = TRUE)
dyn.load(arguments[1])
bug <- arguments[3] == "bug"

counted <- function(length, is_bug) {
  label <- paste0("up to ", 'a "(" b')
  .Call("count_up", length, is_bug) # @alloc:overrun @access:overrun
}

overrun <- function() {
  # By the last round R has compiled both functions.
  rounds <- as.integer(arguments[4])
  for (round in seq_len(rounds))
    total <- counted(5L, bug && round == rounds) |> sum() # @alloc:overrun @access:overrun
  total
}

protect <- function() {
  class(.Call("pair", bug)) # @alloc:protect @free:protect @access:protect
}

kept <- function() {
  values <- rep(0.5, 1000) # @alloc:kept
  .Call("keep", values, bug)
  rm(values)
  gc() # @free:kept
  .Call("call_back", function() { # @access:kept
    .Call("first_kept") # @access:kept
  })
}

refuse <- function() {
  inherits(try(.Call("refuse", bug), silent = TRUE), "try-error") # @alloc:refuse
}

cat(get(arguments[2])(), "\n")
print(protect)
