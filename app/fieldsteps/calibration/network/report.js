// The network's map, the search of its table, and each bore's own report with its chart.
"use strict";

const DAY = 86400000;
const rows = [...document.querySelectorAll("#bores tr[id]")];
const own = document.getElementById("own");

function drawMap(holder) {
  const renderer = L.canvas({ tolerance: 8 });
  const map = L.map(holder, { renderer, maxZoom: 18, zoomSnap: 0.25, trackResize: false });
  const { name, address, credit, maxNativeZoom } = JSON.parse(holder.dataset.satellite);
  // No tile is asked for until the reader turns the layer on.
  const tiles = L.tileLayer(address, { attribution: credit, maxNativeZoom });
  L.control.layers({ Offline: L.layerGroup().addTo(map), [name]: tiles }, null, { collapsed: false }).addTo(map);
  L.control.scale({ imperial: false }).addTo(map);
  map.attributionControl.setPrefix("Leaflet");

  const placed = rows.filter((row) => row.dataset.lon);
  const middle = Number(placed[0].dataset.lon);
  const at = ({ lat, lon }) => [Number(lat), middle + ((lon - middle + 540) % 360) - 180];
  const places = placed.map((row) => at(row.dataset));
  const fit = () => map.invalidateSize().fitBounds(places, { padding: [35, 35], maxZoom: 15, animate: false });
  const style = { radius: placed.length > 300 ? 4 : 8, color: "#1c2530", weight: 0.7, fillOpacity: 1 };
  const markers = placed.map((row, n) => L.circleMarker(places[n], style).bindPopup(() => card(row)));
  if (placed.length <= 30) {
    const label = { permanent: true, direction: "top", offset: [0, -2], className: "name" };
    const text = (row) => Object.assign(document.createElement("span"), { textContent: row.cells[0].textContent });
    markers.forEach((marker, n) => marker.bindTooltip(text(placed[n]), label));
  }
  const show = () => {
    fit();
    markers.forEach((marker) => marker.addTo(map));
    colour(document.querySelector("[name=colour]:checked").value);
  };

  function colour(kind) {
    const colours = new Map();
    placed.forEach((row, n) => {
      const dot = row.querySelector(`[data-kind=${kind}] .dot`);
      if (!colours.has(dot.className)) colours.set(dot.className, getComputedStyle(dot).backgroundColor);
      markers[n].setStyle({ fillColor: colours.get(dot.className) });
      if (dot.classList.contains("c0")) markers[n].bringToFront();
    });
    document.querySelectorAll("[data-key]").forEach((key) => (key.hidden = key.dataset.key !== kind));
  }
  document.querySelectorAll("[name=colour]").forEach((x) => x.addEventListener("change", () => colour(x.value)));
  // The map has no size while a bore's own report hides it.
  let isShown = false;
  new ResizeObserver(() => {
    if (!holder.clientWidth) return;
    isShown ? map.invalidateSize() : show();
    isShown = true;
  }).observe(holder);
  matchMedia("print").addEventListener("change", () => holder.clientWidth && fit());
}

function card(row) {
  const box = document.createElement("div");
  box.append(row.querySelector("a").cloneNode(true));
  for (const cell of row.querySelectorAll("[data-kind]")) {
    box.append(document.createElement("br"), `${cell.dataset.kind}: ${cell.textContent}`);
  }
  return box;
}

function ticks(from, to, count) {
  const rough = Math.abs(to - from) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const found = [];
  for (let n = Math.ceil(Math.min(from, to) / step); n * step <= Math.max(from, to); n++) {
    found.push(Number((n * step).toPrecision(12)));
  }
  return found;
}

function drawChart(figure, years) {
  const { low, high, end, weeks, past, days_ahead, ahead, newest } = JSON.parse(figure.dataset.chart);
  const [width, height, left, top, bottom] = [figure.clientWidth, 280, 48, 24, 22];
  const days = past.head.map((_, n) => {
    const ago = past.head.length - 1 - n;
    return end - (ago < weeks ? 7 * ago + 3 : 7 * weeks + 30 * (ago - weeks) + 15);
  });
  const first = Math.max(days[0], end - 365 * years);
  const last = Math.max(end, ...days_ahead, Math.min(newest[0], end + 60));
  const points = (when, values) =>
    when.map((day, n) => [day, values[n]]).filter(([day, y]) => day >= first && day <= last && y !== null);
  const [known, coming] = [(name) => points(days, past[name]), (name) => points(days_ahead, ahead[name])];
  const latest = points([newest[0]], [newest[1]]);
  const all = [...Object.keys(past).flatMap(known), ...Object.keys(ahead).flatMap(coming), ...latest];
  const [least, most] = [Math.min(...all.map((p) => p[1])) - 5, Math.max(...all.map((p) => p[1])) + 5];
  const x = (day) => left + ((width - left - 14) * (day - first)) / (last - first);
  const y = (steps) => top + ((height - top - bottom) * (most - steps)) / (most - least);
  const level = (steps) => low + ((high - low) * steps) / 1000;

  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const add = (kind, attributes, text = "") => {
    const element = svg.appendChild(document.createElementNS(svg.namespaceURI, kind));
    Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
    element.textContent = text;
  };
  const path = (some) => some.map(([day, steps]) => `${x(day)},${y(steps)}`).join(" ");
  const band = (lower, upper, fill) => add("polygon", { points: path([...lower, ...upper.reverse()]), fill, opacity: 0.3 });
  const line = (some, stroke, dashes = "") => add("polyline", { points: path(some), fill: "none", stroke, "stroke-dasharray": dashes });
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  add("title", {}, "Readings, the simulation and the outlook");
  add("text", { x: 0, y: 11 }, figure.dataset.label);
  for (const tick of ticks(level(least), level(most), 6)) {
    const steps = (1000 * (tick - low)) / (high - low);
    line([[first, steps], [last, steps]], "#e8ebee");
    add("text", { x: left - 5, y: y(steps) + 4, "text-anchor": "end" }, tick);
  }
  for (const year of ticks(1970 + first / 365.25, 1970 + last / 365.25, width / 60).filter(Number.isInteger)) {
    const day = Date.UTC(year) / DAY;
    line([[day, least], [day, most]], "#e8ebee");
    add("text", { x: x(day), y: height - 6, "text-anchor": "middle" }, year);
  }
  band(known("lower"), known("upper"), "#56B4E9");
  line(known("head"), "#0072B2");
  if (days_ahead.length) {
    band(coming("head_p05"), coming("head_p95"), "#E69F00");
    line(coming("head_p50"), "#D55E00");
    ["normal_lower", "normal_upper"].forEach((name) => line(coming(name), "#1c2530", "3 2"));
  }
  known("read").forEach(([day, steps]) => add("circle", { cx: x(day), cy: y(steps), r: 1.5 }));
  latest.forEach(([day, steps]) => add("circle", { cx: x(day), cy: y(steps), r: 3.5 }));
  figure.replaceChildren(svg);
}

let scrolled = 0;
function route() {
  const report = document.getElementById(`report-${location.hash.slice(1)}`);
  const wasOpen = document.body.classList.contains("one-bore");
  document.body.classList.toggle("one-bore", Boolean(report));
  own.replaceChildren(...(report ? [report.content.cloneNode(true)] : []));
  for (const figure of own.querySelectorAll("figure")) {
    figure.after(document.getElementById("chart-key").content.cloneNode(true));
    own.querySelectorAll("button").forEach((x) => (x.onclick = () => drawChart(figure, x.dataset.years)));
    const { end, newest } = JSON.parse(figure.dataset.chart);
    drawChart(figure, figure.clientWidth < 600 && newest[0] > end - 365 ? 2 : 200);
  }
  if (report || wasOpen) scrollTo(0, report ? 0 : scrolled);
}

function showAge(note) {
  const days = Math.floor((Date.now() - Date.parse(note.dataset.day)) / DAY);
  note.textContent = `The newest reading is now ${days.toLocaleString("en")} days old.`;
  note.hidden = days <= 45;
}

addEventListener("click", () => own.firstChild || (scrolled = scrollY), true);
addEventListener("hashchange", route);
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((x) => (x.open = true)));
document.getElementById("search").addEventListener("input", ({ target }) => {
  const wanted = target.value.trim().toLowerCase();
  rows.forEach((row) => (row.hidden = !row.textContent.toLowerCase().includes(wanted)));
});
showAge(document.getElementById("age"));
document.querySelectorAll("#map").forEach(drawMap);
route();
