import { expect, test } from "vitest";
import { add, double } from "../src/sums";

test("adds", () => expect(add(2, 3)).toBe(5));
test("adds_zero", () => expect(add(2, 0)).toBe(2));
test("doubles", () => expect(double(4)).toBe(8));
test("already_fails", () => expect(1).toBe(2));
test.skip("is_skipped", () => {});
