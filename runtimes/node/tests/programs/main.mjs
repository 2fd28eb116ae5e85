import { createRequire } from "node:module";
import { Worker, isMainThread } from "node:worker_threads";

const [path, name, variant, rounds] = process.argv.slice(2);
const addon = createRequire(import.meta.url)(path);
const bug = variant === "bug";

function fillOne(length) {
  const buffer = Buffer.allocUnsafe(100); // @alloc:overrun
  addon.fill(buffer, length); // @access:overrun
}

function keepOne() {
  const buffer = new ArrayBuffer(4096); // @alloc:kept
  addon.keep(buffer);
  return bug ? null : buffer;
}

const scenarios = {
  overrun() {
    // After many rounds V8 has compiled the function, and moved its code.
    for (let round = 1; round < rounds; round++) fillOne(100);
    fillOne(bug ? 101 : 100); // @alloc:overrun @access:overrun
  },
  kept() {
    globalThis.owner = keepOne(); // @alloc:kept
    addon.firstKept(); // @access:kept
  },
  external() {
    const buffer = addon.lend(); // @alloc:external
    if (bug) addon.takeBack(); // @free:external
    return buffer[3]; // @access:external
  },
  attach() {
    addon.attach((globalThis.owner = {}));
  },
  lose() {
    for (let round = 0; bug && round < 10; round++) new addon.Loser().lose(); // @alloc:lose
  },
};

if (isMainThread && process.env.ON_WORKER) {
  new Worker(new URL(import.meta.url), { argv: process.argv.slice(2) });
} else {
  scenarios[name]();
  console.log("done");
}
