# Packs and unpacks documents, and counts their words.
require "json"
require "zlib"

counts = Hash.new(0)
150.times do |round|
  rows = Array.new(1000) { |index| { "id" => index, "text" => "row #{index * round} of a document that has some words" } }
  JSON.parse(Zlib.inflate(Zlib.deflate(JSON.generate(rows)))).each { |row| row["text"].split.each { |word| counts[word] += 1 } }
end
puts counts.size
