# Runs inside the watched program. Each `@testset` is a test, and gets one more failure if it has an error.
# No signature here starts with a parenthesis: Julia 1.12 takes two seconds to compile its parser for that.

const TEST = Base.PkgId(Base.UUID("8dfed614-e22c-5e08-85e1-65c5234f0b40"), "Test")
const NATIVE = Ref(C_NULL)
const HAS_STARTED = Ref(false)
# The number and the whole name of each of a task's sets.
const Sets = Vector{Tuple{String,String}}

ask(request::String) = ccall(NATIVE[], Any, (Ptr{UInt8},), request)::String
running() = get!(Sets, task_local_storage(), :seamsan_test_sets)::Sets

function start(@nospecialize(set))
    parent, outer = isempty(running()) ? ("", "") : last(running())
    # `@testset let` only adds a context to the set around it.
    hasfield(typeof(set), :description) || return push!(running(), (parent, outer))
    name = string(outer, isempty(outer) ? "" : " > ", string(getfield(set, :description))::String)
    push!(running(), (ask("begin $parent $name"), name))
end

function finish(Test::Module)
    isempty(running()) && return
    number, _ = pop!(running())
    is_context = !isempty(running()) && first(last(running())) == number
    errors = is_context ? "" : ask("finish $number")
    isempty(errors) || Base.invokelatest(fail, Test, errors)
end

function fail(Test::Module, errors::String)
    place = match(r"--> (.+?):(\d+)  ", errors)
    source = place === nothing ? LineNumberNode(0) : LineNumberNode(parse(Int, place[2]), Symbol(place[1]))
    try
        Test.do_test(Test.Returned(false, nothing, source), errors)
    catch thrown
        # The set is ending, and has its failure by now.
        thrown isa Test.FailFastError || rethrow()
    end
end

function follow(Test::Module)
    push, pop = Test.push_testset, Test.pop_testset
    replaced = (which(push, Tuple{Test.AbstractTestSet}), which(pop, Tuple{}))
    world = Base.get_world_counter()
    # `Pkg.test` would warn of a method that is overwritten.
    foreach(Base.delete_method, replaced)
    @eval $Test.push_testset(@nospecialize(set::$Test.AbstractTestSet)) = begin
        start(set)
        Base.invoke_in_world($world, $push, set)
    end
    @eval $Test.pop_testset() = begin
        finish($Test)
        Base.invoke_in_world($world, $pop)
    end
end

function after_loading(::Base.PkgId)
    (HAS_STARTED[] || !haskey(Base.loaded_modules, TEST)) && return
    HAS_STARTED[] = true
    try
        follow(Base.loaded_modules[TEST])
    catch
        ask("unknown")
    end
end

function connect(address::Int)
    NATIVE[] = Ptr{Cvoid}(address)
    push!(Base.package_callbacks, after_loading)
end

connect
