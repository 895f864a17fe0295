const INTEGER_PATTERN = /^-?\d+$/;
const MAX_MARKERS = 30;

function getLineMode(pointCount) {
  return pointCount > MAX_MARKERS ? "lines" : "lines+markers";
}

function createLine(trace, field, name, color) {
  const x = trace.times.map((time) => (INTEGER_PATTERN.test(time) ? Number(time) : time.slice(0, 19)));
  return { x, y: trace[field], name, mode: getLineMode(x.length), line: { color, width: 1.4 } };
}

// A null in `y` is a gap. A point between two gaps has no line, so it gets a marker.
function createLineWithGaps(trace, y, name, color) {
  const line = { ...createLine(trace, "actual", name, color), y };
  if (line.mode !== "lines") return line;
  const size = y.map((_, index) => ((y[index - 1] ?? y[index + 1] ?? null) === null ? 5 : 0));
  return { ...line, mode: "lines+markers", marker: { size, color, opacity: 1, line: { width: 0 } } };
}

function drawForecast(elementId, trace, { showlegend }) {
  const lines = [createLine(trace, "actual", "actual", BLACK), createLine(trace, "forecast", "forecast", BLUE)];
  // A total or a mean of fewer rows is not comparable with the other lines.
  const championValues = trace.champion?.forecast.map((value, index) => (trace.champion.rows[index] === trace.rows[index] ? value : null));
  const firstIndex = championValues?.findIndex((value) => value !== null) ?? -1;
  const shapes = [];
  if (firstIndex >= 0) {
    lines.unshift({ ...createLineWithGaps(trace, championValues, report.champion_name, ORANGE), legendrank: 1001 });
  }
  if (firstIndex > 0) {
    // Without the shading, an absent line looks like one that the model's line covers.
    const label = { text: `no ${report.champion_name}`, textposition: "top left", font: { size: 10 } };
    const { x } = lines[0];
    shapes.push({ type: "rect", layer: "below", x0: x[0], x1: x[firstIndex], yref: "paper", y0: 0, y1: 1, fillcolor: `${GREY}26`, line: { width: 0 }, label });
  }
  drawChart(elementId, lines, { showlegend, shapes });
}

function drawSharedRows(trace) {
  const { actual, forecast, model_forecast: modelForecast } = trace.champion;
  drawChart("shared-rows", [
    { ...createLineWithGaps(trace, forecast, report.champion_name, ORANGE), legendrank: 1001 },
    createLineWithGaps(trace, actual, "actual", BLACK),
    createLineWithGaps(trace, modelForecast, "forecast", BLUE),
  ]);
}

function drawFanChart(trace, quantileScores) {
  const levels = trace.quantiles.length ? quantileScores.map((score) => score.level) : [];
  const createBound = (index) => ({
    ...createLine(trace, "actual", `q${levels[index]}`, BLUE),
    y: trace.quantiles[index],
    mode: "lines",
    line: { width: 0 },
  });
  const bands = [];
  for (let lowerIndex = 0; lowerIndex < Math.floor(levels.length / 2); lowerIndex++) {
    const upperIndex = levels.length - 1 - lowerIndex;
    const name = `q${levels[lowerIndex]} to q${levels[upperIndex]}`;
    bands.push(
      { ...createBound(lowerIndex), showlegend: false },
      { ...createBound(upperIndex), name, fill: "tonexty", fillcolor: `${BLUE}33`, showlegend: lowerIndex < 3 },
    );
  }
  const lines = [createLine(trace, "forecast", "forecast", BLUE), createLine(trace, "actual", "actual", BLACK)];
  drawChart("fan", [...bands, ...lines]);
}

function drawCalibration(quantileScores) {
  const createAxis = (text) => ({ title: { text, standoff: 4 }, range: [-0.03, 1.03], tickformat: ".0%", hoverformat: ".1%" });
  const createCurve = (field, name, color) => ({
    x: quantileScores.map((score) => score.level),
    y: quantileScores.map((score) => score[field]),
    name,
    mode: "lines+markers",
    line: { color },
  });
  const curves = [createCurve("share_below", "below", ORANGE), createCurve("share_at_or_below", "at or below", BLUE)];
  drawChart("calibration", curves, {
    xaxis: createAxis("quantile"),
    yaxis: createAxis("actuals"),
    shapes: [{ type: "line", x0: 0, y0: 0, x1: 1, y1: 1, line: { color: GREY, dash: "dot", width: 1 } }],
  });
}

function drawGroupScores(elementId, scores) {
  const x = scores.map(({ name }) => (INTEGER_PATTERN.test(name) ? Number(name) : name));
  const mode = getLineMode(x.length);
  const createCurve = (getValue, name, line) => ({ x, y: scores.map(getValue), name, mode, line });
  const getModelValue = (score) => score.metrics[score.metric];
  const isPartial = scores.some((score) => (score.baseline_rows ?? score.rows) < score.rows);
  const modelCurves = isPartial
    ? [
      createCurve(getModelValue, "model, all rows", { color: GREY, dash: "dot" }),
      createCurve((score) => score.model_value, "model, shared rows", { color: BLUE }),
    ]
    : [createCurve(getModelValue, "model", { color: BLUE })];
  const baselineCurve = createCurve((score) => score.baseline_value, "best baseline", { color: ORANGE });
  drawChart(elementId, [...modelCurves, baselineCurve], { xaxis: x.length <= 12 ? { tickvals: x } : {}, yaxis: { rangemode: "tozero" } });
}

function drawChampionComparison({ comparison, lower, upper }, check) {
  const change = comparison.change;
  const lowerBound = lower ?? change;
  const upperBound = upper ?? change;
  const limits = check ? [check.limit] : [];
  const visibleValues = [0, change, lowerBound, upperBound, ...limits];
  const minimum = Math.min(...visibleValues);
  const maximum = Math.max(...visibleValues);
  const padding = (maximum - minimum) * 0.12 || 0.01;
  const color = check?.status === "failed" ? RED : BLUE;
  const errorBar = { array: [upperBound - change], arrayminus: [change - lowerBound], color, thickness: 3, width: 8 };
  const point = { x: [change], y: [0], mode: "markers", marker: { size: 13, color }, error_x: errorBar, hoverinfo: "x" };
  drawChart("champion", [point], {
    hovermode: "closest",
    xaxis: { tickformat: "+.1~%", range: [minimum - padding, maximum + padding], zerolinewidth: 2 },
    yaxis: { visible: false },
    shapes: limits.map((x) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color: RED, dash: "dot" } })),
    annotations: limits.map((x) => ({ x, yref: "paper", y: 1, text: "limit", xanchor: "left", showarrow: false, font: { color: RED } })),
  });
}

function drawPeriods({ periods }, releaseValue) {
  const x = periods.map((period) => period.start.slice(0, 19));
  const createCurve = (y, name, line) => ({ x, y, name, mode: getLineMode(x.length), line });
  const curves = [createCurve(periods.map((period) => period.value), "champion", { color: BLUE })];
  if (periods.some((period) => period.previous_value !== null)) {
    curves.push(createCurve(periods.map((period) => period.previous_value), report.champion_name, { color: ORANGE }));
  }
  if (releaseValue !== null) {
    curves.push({ ...createCurve(x.map(() => releaseValue), "at release", { color: GREY, dash: "dot" }), mode: "lines" });
  }
  drawChart("periods", curves, { yaxis: { rangemode: "tozero" } });
}

function drawErrorStep({ start, until }, timeline) {
  const maeLine = createLine(timeline, "mae", "MAE", ORANGE);
  const x0 = maeLine.x[timeline.times.indexOf(start)];
  const x1 = maeLine.x[timeline.times.indexOf(until ?? timeline.times.at(-1))];
  drawChart("step", [maeLine], {
    yaxis: { title: { text: "MAE", standoff: 4 }, rangemode: "tozero" },
    shapes: [{ type: "rect", x0, x1, yref: "paper", y0: 0, y1: 1, fillcolor: `${RED}1a`, line: { width: 0 } }],
  });
}

function drawResiduals({ autocorrelation, histogram }, timeline) {
  drawChart("errors", [createLine(timeline, "mae", "MAE", ORANGE), createLine(timeline, "bias", "mean error", BLUE)]);
  const { edges, counts } = histogram;
  const centres = counts.map((_, index) => (edges[index] + edges[index + 1]) / 2);
  drawChart("histogram", [{ type: "bar", name: "rows", x: centres, y: counts, marker: { color: BLUE } }], { bargap: 0.08 });
  if (!autocorrelation) return;
  const { values, band } = autocorrelation;
  drawChart("autocorrelation", [{ type: "bar", name: "r", x0: 1, y: values, marker: { color: BLUE } }], {
    xaxis: { title: { text: "lag, in steps", standoff: 4 } },
    shapes: [{ type: "rect", xref: "paper", x0: 0, x1: 1, y0: -band, y1: band, fillcolor: `${GREY}33`, line: { width: 0 } }],
  });
}

drawForecast("timeline", report.timeline, { showlegend: true });
if (document.getElementById("shared-rows")) drawSharedRows(report.timeline);
report.traces.forEach((trace, index) => drawForecast(`trace-${index}`, trace, { showlegend: false }));
drawResiduals(report.residuals, report.timeline);
if (document.getElementById("champion")) {
  drawChampionComparison(report.champion, report.checks.find((check) => check.id === "champion"));
}
if (report.quantiles) {
  drawFanChart(report.traces[0] ?? report.timeline, report.quantiles.levels);
  drawCalibration(report.quantiles.levels);
}
for (const field of ["by_horizon", "by_cutoff"]) {
  if (report[field].length) drawGroupScores(field, report[field]);
}
if (document.getElementById("periods")) drawPeriods(report.monitoring, report.release_value);
if (report.diagnosis?.step) drawErrorStep(report.diagnosis.step, report.timeline);
