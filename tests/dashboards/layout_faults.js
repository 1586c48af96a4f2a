() => {
  const main = document.querySelector("[data-testid=stMain]");
  const all = (selector) => [...main.querySelectorAll(selector)].filter((e) => e.checkVisibility());
  const isCut = (each) => each.clientWidth > 0 && each.scrollWidth > each.clientWidth + 1;
  const faults = [];
  for (const figure of all("[data-testid=stMetricValue], [data-testid=stMetricLabel]")) {
    if ([figure, ...figure.querySelectorAll("*")].some(isCut)) {
      faults.push(`cut figure: ${figure.textContent}`);
    }
  }
  for (const chart of all("[data-testid=stVegaLiteChart]")) {
    const plots = [...chart.querySelectorAll(".role-frame > g > .background, .role-scope > g > .background")];
    const width = Math.max(0, ...plots.map((plot) => plot.getBoundingClientRect().width));
    if (plots.length && width < 200) faults.push(`narrow plot: ${Math.round(width)} px`);
    const drawn = chart.querySelector("svg.marks")?.getBoundingClientRect();
    if (drawn?.right > innerWidth + 1) faults.push("overflow: a chart");
  }
  if (isCut(main)) faults.push(`overflow: ${main.scrollWidth - main.clientWidth} px`);
  return faults;
}
