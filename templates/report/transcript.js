// The transcripts of an agent's trials or an app's runs side by side, with a row for each call to its model.

function stepCell(step, index) {
  if (!step) return element("td", {});
  return element(
    "td",
    {},
    element("p", { class: "muted" }, `Step ${index + 1} · ${step.cost}`),
    step.seen && element("details", {}, element("summary", {}, "What the model was shown"), element("pre", {}, step.seen)),
    step.said && element("p", {}, step.said),
    step.tools.map((call) => element("pre", { class: "tool" }, call)),
  );
}

function transcriptTable(sides) {
  const length = Math.max(...sides.map((side) => side.steps.length));
  if (!length) return null;
  const row = (_, index) => element("tr", {}, sides.map((side) => stepCell(side.steps[index], index)));
  return element(
    "table",
    { class: "diff transcript" },
    element("thead", {}, element("tr", {}, sides.map((side) => element("th", { scope: "col" }, side.title)))),
    element("tbody", {}, Array.from({ length }, row)),
  );
}
