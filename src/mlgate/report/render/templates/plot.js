// No user-provided name is passed to Plotly, which would parse it as markup.
const BLACK = "#1c2430";
const BLUE = "#2f6fed";
const ORANGE = "#e8833a";
const RED = "#c62828";
const GREY = "#9aa4b2";
const LIGHT_GREY = "#edf0f4";

function drawChart(elementId, traces, layout = {}) {
  const axis = { gridcolor: LIGHT_GREY, zerolinecolor: GREY, automargin: true };
  Plotly.newPlot(elementId, traces, {
    margin: { l: 10, r: 10, t: 10, b: 10 },
    font: { family: "system-ui, sans-serif", size: 11, color: "#5b6676" },
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    showlegend: traces.length > 1,
    hovermode: "x unified",
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, hoverformat: ",.4~r", ...layout.yaxis },
  }, { displayModeBar: false, responsive: true });
}
