const { shout } = require("../src/words");

test("shouts", () => expect(shout("a")).toBe("A"));
