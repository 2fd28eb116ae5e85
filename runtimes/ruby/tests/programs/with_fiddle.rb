# Each method makes a call whose declaration is wrong, or right if `fixed` is set.
require "fiddle"
include Fiddle

def function(name, parameters, result) = Function.new(($library ||= dlopen(ARGV[0]))[name], parameters, result)

def argument(fixed)
  to_metres = function("to_metres", [fixed ? TYPE_DOUBLE : TYPE_FLOAT, TYPE_INT], TYPE_DOUBLE)
  puts to_metres.call(2, 1) # @access:argument
end

def result(fixed)
  archive_size = function("archive_size", [TYPE_INT], fixed ? TYPE_LONG : TYPE_INT)
  size = archive_size.call(5) # @access:result
  puts size
end

def callback(fixed)
  depth_at = Closure::BlockCaller.new(fixed ? TYPE_DOUBLE : TYPE_INT, [TYPE_DOUBLE]) { |place| place * 2 }
  puts function("sum_over", [TYPE_VOIDP, TYPE_INT], TYPE_DOUBLE).call(depth_at, 4) # @access:callback
end

ARGV.drop(2).each { |name| send(name, ARGV[1] == "fixed") }
