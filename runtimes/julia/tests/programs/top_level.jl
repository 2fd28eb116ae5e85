block = Ptr{Int}(Libc.malloc(32)) # @alloc
if !isempty(PROGRAM_FILE)
    print("")
    Libc.free(block) # @free
end
@time begin
    print("")
    unsafe_load(block) # @access
end
