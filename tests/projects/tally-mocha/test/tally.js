const assert = require("node:assert");
const fs = require("node:fs");
const os = require("node:os");
const { describe, it } = globalThis.it ? globalThis : require("node:test");
const { add, double } = require("../src/sums");
const { shout } = require("../src/words");

describe("tally", () => {
  it("already_fails", () => assert.equal(1, 2));
  it("adds", () => assert.equal(add(2, 3), 5));
  it("adds_zero", () => assert.equal(add(2, 0), 2));
  it("doubles", () => assert.equal(double(4), 8));
  it.skip("is_skipped", () => {});
  it("shouts", () => assert.equal(shout("a"), "A"));
  it("sees_env", () => assert.equal(process.env.TALLY, "a=b"));
  it("starts_clean", () => ["litter", os.tmpdir() + "/litter"].forEach((path) => fs.mkdirSync(path)));
});
