require ARGV[0]
BUG = ARGV[2] == "bug"
RULES = Array.new(20) { rule }

def make_note
  new_note("x" * 5000, BUG) # @alloc:mark
end

def mark
  # The thread's stack goes, and with it any stale pointer to the string.
  notes = Thread.new { Array.new(5) { make_note } }.value
  notes.sum { |note| first_byte(note) } # @access:mark
end

def overrun
  call_back do
    fill(BUG) # @alloc:overrun @access:overrun
  end
end

def refusal
  10.times.count do
    refuse(BUG) # @alloc:refuse
  rescue ArgumentError
    true
  end
end

def compaction
  Array.new(2000) { |number| "text #{number}" * 100 }.each_slice(2).map(&:first).tap { GC.compact }.size
end

def moved
  # The listener lies among litter, so a compaction moves it away or frees it.
  Thread.new { listen(Array.new(50_000) { [1] }[40_000], BUG) }.join
  GC.compact
  notify # @access:moved
end

def disabled
  rules.sum { |text| text.count("-") }
end

def forking
  Process.wait2(fork { rule }).last.exitstatus
end

puts send(ARGV[1])
