# Uses what the hooks could disturb, and has no bug.

const LEDGER = ENV["LEDGER"]

mutable struct Node
    next::Union{Node,Nothing}
    label::String
end

function lists_survive_collections()
    lists = map(1:4) do _
        Threads.@spawn foldl((next, index) -> Node(next, string(index)), 1:20_000; init=nothing)
    end
    GC.gc(false)
    return all(list -> fetch(list).next.label == "19999", lists)
end

function arrays_and_strings_grow()
    bytes, numbers, mixed, stream = UInt8[], ones(5000), Union{Int,Nothing}[], IOBuffer()
    for index in 1:150_000
        push!(bytes, index % 100)
        pushfirst!(mixed, isodd(index) ? index : nothing)
        print(stream, index % 10)
    end
    sizehint!(resize!(mixed, 1001), 1001)
    sizehint!(resize!(numbers, 1001), 1001)
    return length(String(bytes)) == length(String(take!(stream))) && count(isnothing, mixed) == 501
end

large_arrays_stay_aligned() = all(count -> UInt(pointer(zeros(count))) % 64 == 0, (1001, 5001))

const BOX = Ref{Any}()

@noinline boxed(value) = (BOX[] = Ref(value); nothing)
allocation_counts_hold() = @allocated(boxed(1)) == 16

descend(depth) = length(string(depth)) + descend(depth + 1)

function faults_become_exceptions()
    thrown(action) = try action() catch exception exception end
    return thrown(() -> descend(0)) isa StackOverflowError && thrown(() -> 1 ÷ length(ARGS)) isa DivideError
end

function ccalls_keep_their_arguments()
    mixed = @ccall LEDGER.ledger_mix(1::Int, 2::Int, 3::Int, 4::Int, 5::Int, 6::Int, 7::Int, 1::Cdouble, 2::Cdouble,
        3::Cdouble, 4::Cdouble, 5::Cdouble, 6::Cdouble, 7::Cdouble, 8::Cdouble, 9::Cdouble)::Cdouble
    visited = @ccall LEDGER.ledger_each(@cfunction(n -> length(string(n)), Int, (Int,))::Ptr{Cvoid}, 12::Int)::Int
    return (mixed, visited, unsafe_load(cglobal((:ledger_version, LEDGER), Int))) == (425, 14, 7)
end

function preserved_and_adopted_buffers_live()
    entries = collect(1:6)
    adopted = unsafe_wrap(Array, @ccall(LEDGER.ledger_open(4::Int)::Ptr{Int}), 4; own=true)
    last = GC.@preserve entries @ccall LEDGER.ledger_last(pointer(entries)::Ptr{Int}, 6::Int)::Int
    return last == 6 && adopted == zeros(4)
end

const FINALIZED = Threads.Atomic{Int}(0)

@noinline function abandon()
    finalizer(_ -> (FINALIZED[] += length(zeros(3000)); nothing), Ref(1))
    return nothing
end

function finalizers_allocate()
    foreach(_ -> abandon(), 1:3)
    GC.gc()
    return FINALIZED[] == 9000 && big(3)^200 ÷ big(3)^199 == 3
end

const KEPT = Libc.malloc(100)

for check in (lists_survive_collections, arrays_and_strings_grow, large_arrays_stay_aligned, allocation_counts_hold,
    faults_become_exceptions, ccalls_keep_their_arguments, preserved_and_adopted_buffers_live, finalizers_allocate)
    check() || println(check, " failed")
end
println("done")
