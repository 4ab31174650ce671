const renderChart = (id, spec) => vegaEmbed(document.getElementById(id), spec, { actions: false, renderer: "svg" });

function showMarket(row) {
  const { time, close, fair_price, fill_time, fill_price, is_long } = markets.series[row.dataset.index];
  const makePoints = (minutes, values, getKind) =>
    minutes.map((minute, index) => ({ time: minute * 60000, value: values[index], kind: getKind(index) }));
  const values = [
    ...makePoints(time, close, () => "price"),
    ...makePoints(time, fair_price, () => "fair price"),
    ...makePoints(fill_time, fill_price, (index) => markets.fill_labels[is_long[index]]),
  ].filter((point) => point.value !== null);
  document.querySelector("#markets .selected")?.classList.remove("selected");
  row.classList.add("selected");
  document.getElementById("market-name").textContent = row.cells[0].textContent;
  return renderChart("market", { ...markets.spec, data: { values } });
}

function sortRows(heading, body) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const getText = (row) => row.cells[heading.cellIndex].textContent;
  const getNumber = (row) => Number(getText(row).replaceAll(",", "").replace("−", "-"));
  const isNumeric = heading.style.textAlign === "right";
  const compareRows = (a, b) => (isNumeric ? getNumber(a) - getNumber(b) : getText(a).localeCompare(getText(b)));
  body.append(...[...body.rows].sort((a, b) => sign * compareRows(a, b)));
}

function onActivate(element, action) {
  element.tabIndex = 0;
  element.addEventListener("click", action);
  element.addEventListener("keydown", (event) => event.key === "Enter" && action());
}

const pendingCharts = Object.entries(chartSpecs).map(([id, spec]) => renderChart(id, spec));
if (markets) {
  const body = document.querySelector("#markets tbody");
  [...body.rows].forEach((row, index) => {
    row.dataset.index = index;
    onActivate(row, () => showMarket(row));
  });
  document.querySelectorAll("#markets th").forEach((th) => onActivate(th, () => sortRows(th, body)));
  pendingCharts.push(showMarket(body.rows[0]));
}
await Promise.all(pendingCharts);
document.body.dataset.ready = "true";
