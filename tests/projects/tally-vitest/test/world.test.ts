import { expect, test } from "vitest";
import fs from "node:fs";
import os from "node:os";

test("sees_env", () => expect(process.env.TALLY).toBe("a=b"));
test("starts_clean", () => {
  for (const path of ["litter", os.tmpdir() + "/litter"]) fs.writeFileSync(path, "", { flag: "wx" });
});
