const data = JSON.parse(byId("data").textContent);

for (const name of ["curves", "history"]) {
  byId(name).querySelector(".tiles").append(...data[name].map(drawChart));
  byId(name).hidden = !data[name].length;
}
if (data.cases.length) showCases(data.cases);

byId("theme").hidden = false;
byId("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const current = dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  dataset.theme = current === "dark" ? "light" : "dark";
});
