// Gives a returned value its JSON text. It uses nothing outside itself, as it is also copied into fresh contexts.
"use strict";
module.exports = function makeEncoder() {
  // Taken now, as the code may replace them.
  const { stringify } = JSON;
  const { toString } = Object.prototype;
  const rank = (x) => (typeof x === "number" ? [0, x] : typeof x === "string" ? [1, x] : [2, stringify(x, plain)]);

  function compare(a, b) {
    const [[kindA, x], [kindB, y]] = [rank(a), rank(b)];
    return kindA - kindB || (x < y ? -1 : x > y ? 1 : 0);
  }

  // JSON would turn much into null or {}, so only what it is known to keep whole is let through.
  function plain(key, value) {
    const given = this[key];
    const kind = toString.call(given).slice(8, -1);
    if (kind === "Error" || (kind === "Date" && value === null)) throw new TypeError(String(given).slice(0, 80));
    // A property that is undefined is one that is not there.
    if (value === undefined && (Array.isArray(this) || key === "")) throw new TypeError("undefined");
    if (value instanceof Set) return [...value].sort(compare);
    if (value instanceof Map) {
      const fields = Object.fromEntries(value);
      const isWhole = Object.keys(fields).length === value.size && ![...value.keys()].some((x) => x instanceof Object);
      if (!isWhole) throw new TypeError("a Map whose keys cannot be an object's");
      return fields;
    }
    if (ArrayBuffer.isView(value) && "length" in value) return [...value];
    if (typeof value === "bigint" && Number.isSafeInteger(Number(value))) return Number(value);
    const isLost = ["function", "symbol"].includes(typeof value);
    if (isLost || (typeof value === "number" && !Number.isFinite(value))) throw new TypeError(String(value).slice(0, 80));
    if (typeof value === "object" && value !== null && !Array.isArray(value) && !isRecord(value)) {
      throw new TypeError(`an object of the class ${value.constructor?.name || kind}`);
    }
    return value;
  }

  function isRecord(value) {
    const isLiteral = [null, Object.prototype].includes(Object.getPrototypeOf(value));
    return toString.call(value) === "[object Object]" && (isLiteral || Object.keys(value).length > 0);
  }

  return (value) => stringify(value, plain);
};
