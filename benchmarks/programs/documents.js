// Packs and unpacks documents, and hashes their words.
const { createHash } = require("crypto");
const zlib = require("zlib");

const hash = createHash("sha256");
for (let round = 0; round < 500; round++) {
  const rows = Array.from({ length: 1000 }, (_, id) => ({ id, text: `row ${id * round} of a document that has some words` }));
  for (const row of JSON.parse(zlib.gunzipSync(zlib.gzipSync(JSON.stringify(rows))))) hash.update(Buffer.from(row.text.split(" ")[1]));
}
console.log(hash.digest("hex"));
