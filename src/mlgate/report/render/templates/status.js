const GREEN = "#15803d";
const MAX_LABELLED_MOVES = 14;
const SCORE_GETTERS = {
  mae: (entry) => entry.metrics.mae ?? null,
  ratio: (entry) => entry.baseline_ratio,
};

const { versions, looks, moves } = modelStatus;
const promoted = new Set(moves.filter((move) => move.action === "promote").map((move) => move.champion));
const rolledBack = new Set(moves.filter((move) => move.action === "rollback").map((move) => move.previous));

function createVersionPoints(getX, getScore) {
  const classify = ({ version, verdict }) => {
    if (rolledBack.has(version)) return "rolled back";
    return promoted.has(version) ? "promoted" : verdict;
  };
  const markers = {
    promoted: { color: GREEN, symbol: "diamond" },
    "rolled back": { color: ORANGE, symbol: "diamond" },
    passed: { color: GREEN, symbol: "diamond-open" },
    failed: { color: RED, symbol: "x" },
  };
  return Object.entries(markers).map(([name, marker]) => {
    const members = versions.filter((entry) => classify(entry) === name && getX(entry) && getScore(entry) !== null);
    const text = members.map((entry) => `version ${entry.version}`);
    return { x: members.map(getX), y: members.map(getScore), text, name, mode: "markers", marker: { ...marker, size: 10 } };
  }).filter((trace) => trace.x.length);
}

function createLookLines(getScore) {
  const scored = looks.filter((look) => getScore(look) !== null).reverse();
  const colours = { healthy: BLUE, degraded: RED, pending: GREY };
  return [...Map.groupBy(scored, (look) => look.version).values()].map((members, index) => ({
    x: members.map((look) => look.end.slice(0, 19)),
    y: members.map(getScore),
    text: members.map((look) => `version ${look.version}, ${look.verdict}`),
    name: "monitored",
    legendgroup: "monitored",
    showlegend: index === 0,
    mode: "lines+markers",
    line: { color: BLUE, width: 1.4 },
    marker: { size: 6, color: members.map((look) => colours[look.verdict]) },
  }));
}

function createMoveMarks() {
  const shapes = [];
  const annotations = [];
  const groups = Map.groupBy(moves.filter(({ time }) => time).reverse(), (move) => `${move.action} ${move.time}`);
  for (const members of groups.values()) {
    const isRollback = members[0].action === "rollback";
    const color = isRollback ? RED : GREY;
    const x = members[0].time.slice(0, 19);
    shapes.push({ type: "line", layer: "below", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color, width: 1.2, dash: isRollback ? "solid" : "dot" } });
    if (isRollback || groups.size <= MAX_LABELLED_MOVES) {
      const text = `${isRollback ? "back to " : ""}${members.map((move) => `v${move.champion}`).join(", ")}`;
      annotations.push({ x, yref: "paper", y: isRollback ? 0.1 : 0, text, xanchor: "left", yanchor: "bottom", showarrow: false, font: { color } });
    }
  }
  return { shapes, annotations };
}

for (const [name, getScore] of Object.entries(SCORE_GETTERS)) {
  const layout = { hovermode: "closest", showlegend: true, yaxis: { rangemode: "tozero" } };
  const releases = createVersionPoints((entry) => entry.test_end?.slice(0, 19), getScore);
  drawChart(`time-${name}`, [...createLookLines(getScore), ...releases], { ...layout, ...createMoveMarks() });
  const xaxis = { title: { text: "version", standoff: 4 }, dtick: Math.ceil(versions.length / 12) };
  drawChart(`version-${name}`, createVersionPoints((entry) => entry.version, getScore), { ...layout, xaxis });
}
