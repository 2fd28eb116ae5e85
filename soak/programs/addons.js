// Fills and reads two databases: SQLite through V8's interface, and LevelDB through Node-API.
const Database = require("better-sqlite3");
const { ClassicLevel } = require("classic-level");
const { createHash } = require("crypto");
const { once } = require("events");
const { Worker, isMainThread, parentPort } = require("worker_threads");

function sqlite() {
  const database = new Database(":memory:"), hash = createHash("sha256");
  database.function("shout", (text) => text.toUpperCase());
  database.exec("create table rows (id integer primary key, text text, bytes blob)");
  const insert = database.prepare("insert into rows values (?, ?, ?)");
  database.transaction(() => {
    for (let id = 0; id < 100000; id++) insert.run(id, `row ${id}`, Buffer.from(String(id * id)));
  })();
  for (let round = 0; round < 2000; round++) hash.update(database.prepare(`select text from rows where id = ${round}`).pluck().get());
  for (const row of database.prepare("select shout(text) as text, bytes from rows").iterate()) hash.update(row.text).update(row.bytes);
  return hash.digest("hex");
}

async function level() {
  const store = new ClassicLevel("store", { valueEncoding: "buffer" }), hash = createHash("sha256");
  for (let batch = 0; batch < 100; batch++)
    await store.batch(Array.from({ length: 500 }, (_, index) => ({ type: "put", key: `${batch}:${index}`, value: Buffer.alloc(index, batch) })));
  for await (const [key, value] of store.iterator()) hash.update(key).update(value);
  await store.close();
  return hash.digest("hex");
}

if (isMainThread) Promise.all([once(new Worker(__filename), "message"), level(), sqlite()]).then(console.log);
else parentPort.postMessage(sqlite());
