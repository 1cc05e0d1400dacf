import { expect, test } from "vitest";
import { shout } from "../src/words";

test("shouts", () => expect(shout("a")).toBe("A"));
