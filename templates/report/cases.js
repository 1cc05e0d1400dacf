// The list of cases. Only one page of rows is in the document, and a row gets its body when it is opened.

const PAGE = 100;
// In the order of the list: what a reader must see comes first.
const STATES = ["broke", "errored", "fixed", "proposed", "failing", "passing", "skipped"];

function caseBody(item) {
  const facts = [item.suite, item.source, ...item.tags].filter(Boolean);
  if (item.redraws.length) facts.push(`fresh samples: ${item.redraws.join(", ")}`);
  const log = (name, side) => side?.log && element("details", {}, element("summary", {}, name), element("pre", {}, side.log));
  return element(
    "div",
    {},
    element("p", { class: "muted" }, facts.join(" · ")),
    element("div", { class: "tiles" }, item.charts.map(drawChart)),
    item.instruction && [element("p", { class: "muted" }, "Instruction"), element("pre", {}, item.instruction)],
    outputTable(item.base, item.head),
    item.transcripts && transcriptTable(item.transcripts),
    item.expected && [element("p", { class: "muted" }, "Expected"), element("pre", {}, item.expected)],
    !item.instruction && log("Asked", { log: item.asked }),
    log("Log of the base", item.base),
    log(item.base ? "Log of the change" : "Log", item.head),
    item.rerun && element("p", { class: "muted" }, "Rerun it with ", element("code", {}, item.rerun)),
  );
}

function caseRow(item) {
  const summary = element(
    "summary",
    {},
    element("span", { class: `pill ${item.state}` }, item.state),
    element("span", { class: "id" }, item.id),
    element("span", {}, item.scores),
    element("span", { class: "why" }, item.head?.reason?.slice(0, 200)),
  );
  const row = element("details", { class: "case" }, summary);
  row.addEventListener("toggle", () => row.append(caseBody(item)), { once: true });
  return row;
}

function searchText(item) {
  const sides = [item.base, item.head].flatMap((side) => [side?.reason, side?.output]);
  return (item.text ??= [item.id, ...item.tags, ...sides].join("\n").toLowerCase());
}

function showCases(cases) {
  const byState = STATES.map((state) => [state, cases.filter((item) => item.state === state)]).filter(([, some]) => some.length);
  const choices = new Map([["all", byState.flatMap(([, some]) => some)], ...byState]);
  for (const [state, some] of choices) {
    const input = element("input", { type: "radio", name: "state", value: state });
    input.checked = state === (choices.has("broke") ? "broke" : "all");
    byId("states").append(element("label", {}, input, `${state[0].toUpperCase()}${state.slice(1)} ${some.length.toLocaleString("en")}`));
  }
  const suites = new Set(cases.map((item) => item.suite));
  for (const name of suites) byId("suite").append(element("option", { value: name }, name));
  byId("suite").hidden = suites.size < 2;

  const list = byId("list");
  let matching = [];

  function showMore() {
    const rows = matching.slice(list.children.length, list.children.length + PAGE).map(caseRow);
    list.append(...rows);
    byId("more").hidden = list.children.length === matching.length;
    const [shown, all] = [list.children.length, matching.length].map((count) => count.toLocaleString("en"));
    byId("count").textContent = matching.length ? `Showing ${shown} of ${all}` : "No case matches.";
    return rows;
  }

  function filter() {
    const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const suite = byId("suite").value;
    matching = choices
      .get(byId("states").querySelector(":checked").value)
      .filter((item) => (!suite || item.suite === suite) && words.every((word) => searchText(item).includes(word)));
    list.replaceChildren();
    showMore();
  }

  function onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("[type=search], select")) return;
    const row = event.target.closest(".case");
    if (event.key === "/") byId("search").focus();
    else if (event.key === "j") (row ? (row.nextElementSibling ?? showMore()[0]) : list.firstChild)?.firstChild.focus();
    else if (event.key === "k") row?.previousElementSibling?.firstChild.focus();
    else return;
    event.preventDefault();
  }

  document.querySelector(".filters").addEventListener("input", filter);
  byId("more").addEventListener("click", () => showMore()[0].firstChild.focus());
  document.addEventListener("keydown", onKey);
  byId("cases").hidden = false;
  filter();
}
