// Gives a returned value its JSON text. It uses nothing outside itself, as it is also copied into fresh contexts.
"use strict";
module.exports = function makeEncoder() {
  // Taken now, as the code may replace it.
  const { stringify } = JSON;
  const rank = (x) => (typeof x === "number" ? [0, x] : typeof x === "string" ? [1, x] : [2, stringify(x, plain)]);

  function compare(a, b) {
    const [[kindA, x], [kindB, y]] = [rank(a), rank(b)];
    return kindA - kindB || (x < y ? -1 : x > y ? 1 : 0);
  }

  function plain(key, value) {
    if (value instanceof Set) return [...value].sort(compare);
    if (value instanceof Map) return Object.fromEntries(value);
    if (typeof value === "bigint" && Number.isSafeInteger(Number(value))) return Number(value);
    const isLost = ["function", "symbol"].includes(typeof value);
    if (isLost || (typeof value === "number" && !Number.isFinite(value))) throw new TypeError(String(value).slice(0, 80));
    return value;
  }

  return (value) => stringify(value ?? null, plain);
};
