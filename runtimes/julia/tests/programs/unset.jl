# Prints whether an element that was never set is zero.
@noinline make() = Vector{Int}(undef, 5) # @alloc
println(make()[4] == 0)
