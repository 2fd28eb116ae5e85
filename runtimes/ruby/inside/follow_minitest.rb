# Runs inside the watched program. Adds a failure to the result of each of minitest's tests that has an error.
# Gives the module that is to get the method `ask`, or false if it is too early.
!!defined?(::Minitest::Test) && ::Module.new do |adapter; running|
  # The tests that each thread runs.
  running = {}.compare_by_identity

  define_method(:run) do |*arguments; thread, number, result, errors, failure|
    thread = ::Thread.current
    # A test that another runs is part of that one.
    next super(*arguments) if running.key?(thread) || !adapter.respond_to?(:ask)

    begin
      running[thread] = self
      number = adapter.ask("begin  #{self.class}##{name}".b.delete("\0"))
      result = super(*arguments)
      errors = adapter.ask("finish #{number}")
      unless errors.empty?
        failure = ::Minitest::Assertion.new(errors)
        failure.set_backtrace([(respond_to?(name) && method(name).source_location || ["?"]).first(2).join(":")])
        # The first failure decides whether a test counts as skipped.
        result.failures.reject! { |known| ::Minitest::Skip === known }
        result.failures << failure
      end
      result
    ensure
      running.delete(thread)
      adapter.ask("abandon #{number}")
    end
  end

  ::Minitest::Test.prepend(adapter)
end
