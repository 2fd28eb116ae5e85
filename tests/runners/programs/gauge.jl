using Test

const NATIVE = ENV["NATIVE"]
native(action, address=0) = ccall((:call, NATIVE), Csize_t, (Cint, Csize_t), action, address)

@testset verbose = true "gauge" begin
    lent = Ref{UInt}(0)
    @testset "lends" begin
        lent[] = native(2)
        @test lent[] > 0
    end
    @testset "reads $level" for level in 1:2
        @testset let context = level
            @test level == 1 || native(0) == 0
        end
    end
    @testset "loses" begin
        @test native(1) == 0
    end
    @testset "fails by itself" begin
        @test 1 == 2
    end
    @testset "gives back" begin
        @test native(3, lent[]) == 0
    end
end
