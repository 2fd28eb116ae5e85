module Ledgers

function last_of_closed()
    entries = Libc.calloc(4, 8) # @alloc:package
    Libc.free(entries) # @free:package
    return ccall((:ledger_last, "libledger"), Int, (Ptr{Int}, Int), entries, 4) # @access:package
end

precompile(last_of_closed, ())

end
