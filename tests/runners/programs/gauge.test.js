const { describe, it, test } = require("node:test");
const assert = require("node:assert");
const { call } = require(process.env.NATIVE);

let lent;
test("lends", () => { lent = call(2, 0); });
describe("gauge", () => {
  it("reads", async () => { await null; call(0, 0); });
  it("opens", () => {});
});
test("loses", () => { call(1, 0); });
test("reads and skips", (context) => { call(0, 0); context.skip(); });
test("fails by itself", () => assert.equal(1, 2));
test("gives back", () => { call(3, lent); });
