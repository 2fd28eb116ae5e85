# Each argument names a function with one bug.

const LEDGER = ENV["LEDGER"]

@noinline last_entry(entries, count) = @ccall LEDGER.ledger_last(entries::Ptr{Int}, count::Int)::Int # @access:crash @free:finalized @access:finalized

@noinline function write_past(values)
    @inbounds values[length(values) + 1] = 1 # @access:large @access:small @access:padding
    return nothing
end

large() = write_past(zeros(Int, 8192)) # @alloc:large @access:large
small() = write_past(zeros(Int, 11 + length(ARGS))) # @alloc:small
padding() = write_past(zeros(Int, 1002)) # @alloc:padding

function in_task()
    block = Ptr{Int}(Libc.malloc(64)) # @alloc:in_task
    Libc.free(block) # @free:in_task
    println(fetch(Threads.@spawn unsafe_load(block))) # @access:in_task
end

mutable struct Counter
    count::Int # @alloc:object @free:aged
end

@noinline fresh() = Counter(2) # @alloc:object @free:aged
@noinline address_of_counter() = pointer_from_objref(fresh()) # @alloc:object

function object()
    address = address_of_counter() # @alloc:object
    GC.gc() # @free:object
    println(unsafe_load(Ptr{Int}(address))) # @access:object
end

@noinline address_of_text() = pointer(repeat("ab", 20)) # @alloc:text

function text()
    address = address_of_text()
    GC.gc() # @free:text
    println(unsafe_string(address, 40)) # @access:text
end

function adopted()
    entries = ccall((:ledger_open, LEDGER), Ptr{Int}, (Int,), 10) # @alloc:adopted
    Base.inferencebarrier(adopt)(entries)
    ccall((:ledger_close, LEDGER), Cvoid, (Ptr{Int},), entries) # @free:adopted
    GC.gc() # @access:adopted
end

adopt(entries) = sum(unsafe_wrap(Array, entries, 10; own=true))

crash() = last_entry(Ptr{Int}(8), 1) # @access:crash

@noinline function lose(size)
    last_entry(Libc.calloc(size, 8), size) # @alloc:leak
    return nothing
end

leak() = foreach(lose, 100:109)

@noinline ones_of(count) = ones(Int, count) # @alloc:temporary

temporary() = ccall((:ledger_last, LEDGER), Int, (Ptr{Int}, Int), pointer(ones_of(6)), 6) # @free:temporary @access:temporary

mutable struct Ledger
    entries::Ptr{Int}
end

@noinline function open_ledger()
    ledger = Ledger(ccall((:ledger_open, LEDGER), Ptr{Int}, (Int,), 4)) # @alloc:finalized
    return finalizer(ledger) do ledger
        ccall((:ledger_close, LEDGER), Cvoid, (Ptr{Int},), ledger.entries) # @free:finalized
    end
end

finalized() = last_entry(open_ledger().entries, 4) # @free:finalized @access:finalized

@noinline function address_of_old(holder)
    holder[] = ones(Int, 5000) # @alloc:aged
    foreach(_ -> GC.gc(false), 1:3)
    return pointer(holder[])
end

const HOLDER = Ref(Int[])
const NONE = Int[]

function aged()
    address = address_of_old(HOLDER)
    HOLDER[] = NONE
    println(fresh().count + unsafe_load(address)) # @access:aged
end

getfield(Main, Symbol(ARGS[1]))() # @access:large @access:crash @alloc:object @free:object
