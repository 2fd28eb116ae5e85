# Diffusion along a rod, written with slices: Julia starts, compiles it, and collects its arrays.
function diffuse(steps)
    rod = [Float64(i % 50) for i in 1:400]
    for _ in 1:steps
        flow = diff(rod)
        rod[2:399] += 0.2 * (flow[2:399] - flow[1:398])
    end
    rod[200]
end

println(round(Int, 1000 * diffuse(parse(Int, ARGS[1]))))
