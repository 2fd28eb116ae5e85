# Works Ruby's bundled extensions, on threads and fibers, in a child, and across a collection that moves objects.
%w[json yaml zlib date stringio strscan digest openssl erb ripper objspace socket].each { |name| require name }

def round(seed)
  rows = Array.new(300) { |index| { "day" => (Date.new(2020, 1, 1) + index * seed).iso8601, "text" => "row #{index} " * seed } }
  text = Zlib.inflate(Zlib.deflate(YAML.dump(JSON.parse(JSON.generate(rows)))))
  scanner = StringScanner.new(StringIO.new(text).read)
  words = Enumerator.new { |out| out << scanner.matched while scanner.scan_until(/\w+/) }
  tokens = Ripper.tokenize(File.read(__FILE__)).size
  OpenSSL::HMAC.hexdigest("SHA256", words.next, "#{YAML.safe_load(text).size} #{ERB::Util.h(text)} #{tokens}")
end

digests = (1..4).map { |thread| Thread.new { (1..15).map { |seed| round(seed + thread) } } }.flat_map(&:value)
Thread.new { loop { round(1) } }.tap { sleep 0.05 }.kill.join
GC.compact
reader, writer = UNIXSocket.pair
Process.wait(fork { writer.puts(round(3)) })
puts Digest::SHA256.hexdigest(digests.join + reader.gets + round(2))
