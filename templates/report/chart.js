// A line chart of scores: {title, from, to, series: [{side, name, points: [{y, label, hollow}]}]}.

const PLOT = { left: 40, right: 370, top: 10, bottom: 140 };
const MAX_DOTS = 60;

function drawChart({ title, from, to, series }) {
  const values = series.flatMap((line) => line.points.map((point) => point.y));
  // Whole tenths, and an even number of them, so that noise stays small and the middle line has a round label.
  let low = Math.min(8, Math.floor(10 * values.reduce((a, b) => Math.min(a, b))));
  let high = Math.max(low + 2, Math.ceil(10 * values.reduce((a, b) => Math.max(a, b))));
  if ((high - low) % 2) low > 0 ? low-- : high++;
  const steps = Math.max(1, ...series.map((line) => line.points.length - 1));
  const x = (index) => PLOT.left + ((PLOT.right - PLOT.left) * index) / steps;
  const y = (score) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * (10 * score - low)) / (high - low);
  const percent = (score) => `${(100 * score).toFixed(1)}%`;

  const axes = [low, (low + high) / 2, high].flatMap((tenth) => [
    shape("line", { class: "grid", x1: PLOT.left, x2: PLOT.right, y1: y(tenth / 10), y2: y(tenth / 10) }),
    shape("text", { x: PLOT.left - 6, y: y(tenth / 10) + 4, "text-anchor": "end" }, `${10 * tenth}%`),
  ]);
  axes.push(shape("text", { x: PLOT.left, y: PLOT.bottom + 18 }, from));
  axes.push(shape("text", { x: PLOT.right, y: PLOT.bottom + 18, "text-anchor": "end" }, to));
  const dot = (point, index) =>
    shape(
      "circle",
      { cx: x(index), cy: y(point.y), r: steps > MAX_DOTS ? 1 : point.hollow ? 3.5 : 2, class: point.hollow ? "hollow" : "" },
      shape("title", {}, `${point.label}: ${percent(point.y)}`),
    );
  const lines = series.map(({ side, points }) =>
    shape(
      "g",
      { class: side },
      shape("polyline", { points: points.map((point, index) => `${x(index)},${y(point.y)}`).join(" ") }),
      points.map(dot),
    ),
  );
  const ends = series.map((line) => `${line.name} ${percent(line.points.at(-1).y)}`);
  const keys = series.map(({ side }, index) => element("span", { class: side }, `${side === "base" ? "╌" : "━"} ${ends[index]}`));
  return element(
    "figure",
    {},
    element("figcaption", {}, element("b", {}, title), keys),
    shape("svg", { class: "chart", viewBox: "0 0 380 165", role: "img", "aria-label": `${title}: ${ends.join(", ")}` }, axes, lines),
  );
}
