// Compresses and hashes in worker threads and the thread pool, and lets WebAssembly trap through a fault.
const { execFileSync } = require("child_process");
const { createHash } = require("crypto");
const { once } = require("events");
const { promisify } = require("util");
const { Worker, isMainThread, parentPort, workerData } = require("worker_threads");
const zlib = require("zlib");

async function digest(seed) {
  const hash = createHash("sha256");
  for (let round = 0; round < 40; round++) {
    const rows = Array.from({ length: 2000 }, (_, index) => ({ index, text: (index * seed * round).toString(36) }));
    const packed = await promisify(zlib.gzip)(JSON.stringify(rows));
    hash.update(JSON.parse(zlib.gunzipSync(packed)).map((row) => row.text.replace(/[aeiou]+/g, "-")).sort().join());
  }
  return hash.digest("hex");
}

function trap() {
  // (module (memory 1) (func (export "f") (result i32) (i32.load (i32.const 65536))))
  const sections = ["0061736d01000000", "0105016000017f", "03020100", "0503010001", "07050101660000", "0a0b010900418080042802000b"];
  try {
    return new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(sections.join(""), "hex"))).exports.f();
  } catch (error) {
    return error.message;
  }
}

async function main() {
  const workers = [1, 2, 3].map((seed) => once(new Worker(__filename, { workerData: seed }), "message"));
  console.log(await Promise.all(workers), trap(), execFileSync("echo", ["child"]).toString());
}

isMainThread ? main() : digest(workerData).then((hex) => parentPort.postMessage(hex));
