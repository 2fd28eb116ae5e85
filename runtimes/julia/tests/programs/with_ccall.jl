# Each function makes a call whose declaration is wrong, or right if `fixed` is set. Both are compiled.
const lib = ARGS[1]

struct Sounding
    taken_at::Int64
    station::Cint
    depth::Cfloat
end

mutable struct OldSounding
    taken_at::Int64
    depth::Cfloat
    station::Cint
end

function argument(fixed)
    fixed && return println(@ccall lib.to_metres(2::Cdouble, 1::Cint)::Cdouble)
    println(@ccall lib.to_metres(2::Cfloat, 1::Cint)::Cdouble) # @access:argument
end

function size(fixed)
    fixed && return println(ccall((:blocks_in, lib), Cint, (Cint,), 8192))
    println(ccall((:blocks_in, lib), Cint, (Cint,), -8192)) # @access:size
end

function result(fixed)
    fixed && return println(ccall((:archive_size, lib), Int64, (Cint,), 5))
    println(ccall((:archive_size, lib), Cint, (Cint,), 5)) # @access:result
end

function field(fixed)
    fixed && return ccall((:fill_in, lib), Cvoid, (Ref{Sounding},), Ref{Sounding}())
    ccall((:fill_in, lib), Cvoid, (Ref{OldSounding},), OldSounding(0, 0, 0)) # @access:field
end

function array(fixed)
    fixed && return println(ccall((:deepest, lib), Cdouble, (Ptr{Cdouble}, Csize_t), [1.0, 2.0], 2))
    println(ccall((:deepest, lib), Cdouble, (Ptr{Cfloat}, Csize_t), Cfloat[1, 2], 1)) # @access:array
end

function handle(_)
    chart = ccall((:chart_new, lib), Cint, ()) # @access:handle
    println(ccall((:chart_add, lib), Cint, (Cint,), chart)) # @detected:handle
end

foreach(name -> getfield(Main, Symbol(name))(ARGS[2] == "fixed"), ARGS[3:end])
