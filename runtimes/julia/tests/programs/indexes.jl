# Indexes into small arrays at a busy site. The first argument is a scenario.
@noinline function total(values, first, last)
    result = 0.0
    for index in first:last
        @inbounds result += values[index] # @access:past @access:before
    end
    result
end

@noinline make(count) = fill!(Vector{Float64}(undef, count), 1.0) # @alloc:past @alloc:before

function main(scenario, count)
    result = 0.0
    for round in 1:5000
        late = round == 5000
        result += total(make(count), late && scenario == "before" ? 0 : 1, late && scenario == "past" ? count + 1 : count)
    end
    grown = make(3)
    append!(grown, 1:100)
    GC.gc()
    println(result, " ", sum(grown), " ", sum(reshape(make(6), 2, 3)), " ", @allocated(make(count - 1)))
end

main(ARGS[1], 6)
