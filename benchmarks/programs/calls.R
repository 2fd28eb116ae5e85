# Calls a correct native function that allocates, under gctorture if a second argument is given.
arguments <- commandArgs(trailingOnly = TRUE)
dyn.load(arguments[1])
work <- compiler::cmpfun(function() for (call in 1:2000) .Call("pair", FALSE))
gctorture(length(arguments) > 1)
work()
gctorture(FALSE)
