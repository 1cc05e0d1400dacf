// Two outputs side by side, with the lines and the words that differ marked.

// Beyond so many comparisons, lines are paired by their position.
const MAX_COMPARISONS = 4e6;

// Pairs of [left, right]; a side with no line there is undefined.
function alignLines(left, right) {
  const width = right.length + 1;
  const isSmall = left.length * right.length <= MAX_COMPARISONS;
  const common = new Uint32Array(isSmall ? (left.length + 1) * width : 0);
  for (let i = left.length - 1; isSmall && i >= 0; i--) {
    for (let j = right.length - 1; j >= 0; j--) {
      const here = i * width + j;
      common[here] = left[i] === right[j] ? common[here + width + 1] + 1 : Math.max(common[here + width], common[here + 1]);
    }
  }
  const rows = [];
  for (let i = 0, j = 0; i < left.length || j < right.length; ) {
    const here = i * width + j;
    const hasBoth = i < left.length && j < right.length;
    if (hasBoth && (!isSmall || left[i] === right[j] || common[here + width + 1] === common[here])) {
      rows.push([left[i++], right[j++]]);
    } else if (j === right.length || (hasBoth && common[here + width] === common[here])) {
      rows.push([left[i++], undefined]);
    } else {
      rows.push([undefined, right[j++]]);
    }
  }
  return rows;
}

function diffCell(line, other, kind) {
  if (line === undefined || line === other) return element("td", {}, line);
  if (other === undefined) return element("td", { class: kind }, line);
  const [own, theirs] = [line, other].map((text) => text.match(/\w+|[^]/gu) ?? []);
  const shorter = Math.min(own.length, theirs.length);
  let start = 0;
  let end = 0;
  while (start < shorter && own[start] === theirs[start]) start++;
  while (start + end < shorter && own.at(-1 - end) === theirs.at(-1 - end)) end++;
  const part = (from, to) => own.slice(from, to).join("");
  const stop = own.length - end;
  return element("td", { class: kind }, part(0, start), element("mark", {}, part(start, stop)), part(stop));
}

function outputTable(base, head) {
  const lines = (side) => (side?.output ? side.output.replace(/\n$/, "").split("\n") : []);
  const heading = (name, side) =>
    element("th", { scope: "col" }, element("b", {}, `${name}: ${side?.outcome ?? "not run"}`), side?.reason && `\n${side.reason}`);
  const headings = base ? [heading("Base", base), heading("Change", head)] : [heading("Output", head)];
  const cells = base
    ? alignLines(lines(base), lines(head)).map(([old, now]) => [diffCell(old, now, "removed"), diffCell(now, old, "added")])
    : lines(head).map((line) => [element("td", {}, line)]);
  return element(
    "table",
    { class: "diff" },
    element("thead", {}, element("tr", {}, headings)),
    element("tbody", {}, cells.map((row) => element("tr", {}, row))),
  );
}
