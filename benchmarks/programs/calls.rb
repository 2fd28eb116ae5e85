# Calls a correct native function that allocates, under GC.stress if a second argument is given.
require ARGV[0]
GC.stress = ARGV.size > 1
2000.times { rule }
GC.stress = false
