// The report's map, and the age of the newest fix at the time of reading.
"use strict";

function showAge(element) {
  const hours = Math.floor((Date.now() - Date.parse(element.dataset.time)) / 3.6e6);
  const [count, unit] = hours < 48 ? [hours, "hour"] : [Math.floor(hours / 24), "day"];
  const age = hours < 1 ? "under an hour" : `${count.toLocaleString("en")} ${unit}`;
  element.textContent = `is now ${age}${count > 1 ? "s" : ""} old`;
}

function addBackgrounds(map, sources) {
  // A layer asks for no tile until the reader turns it on, since nest positions are sensitive.
  const backgrounds = { Offline: L.layerGroup().addTo(map) };
  for (const { name, address, credit, maxNativeZoom } of sources) {
    backgrounds[name] = L.tileLayer(address, { attribution: credit, maxNativeZoom });
  }
  L.control.layers(backgrounds, null, { collapsed: false }).addTo(map);
}

function drawMap(data) {
  const map = L.map("map", { preferCanvas: true, maxZoom: 18, zoomSnap: 0.25 });
  const at = (lat, lon) => L.latLng(lat, data.middle + ((lon - data.middle + 540) % 360) - 180);
  map.attributionControl.setPrefix("Leaflet");
  L.control.scale({ imperial: false }).addTo(map);
  addBackgrounds(map, data.backgrounds);

  const dots = data.fixes.map(([lat, lon]) => at(lat, lon));
  const dot = { radius: 1.5, stroke: false, color: "#9aa5b1", fillOpacity: 0.7, interactive: false };
  dots.forEach((place) => L.circleMarker(place, dot).addTo(map));
  for (const [lat, lon, name] of data.known) {
    const label = Object.assign(document.createElement("b"), { textContent: name });
    L.circleMarker(at(lat, lon), { radius: 16, color: "#009E73" }).bindPopup(label).addTo(map);
  }

  // A popup opens below the controls.
  const popup = { minWidth: 250, maxWidth: 270, autoPanPaddingTopLeft: [5, 95] };
  const [current, gatherings] = [[], []];
  document.querySelectorAll("li[data-lat]").forEach((item, order) => {
    const place = at(Number(item.dataset.lat), Number(item.dataset.lon));
    const badge = item.querySelector(".badge");
    let marker = L.circleMarker(place, { radius: 6, weight: 1.5, color: "#55606d" });
    if (!badge.classList.contains("closed")) {
      const isToday = item.closest("#motionless, #patrol");
      const [size, html] = isToday ? [24, badge.textContent] : [12, ""];
      // An alarm points to its spot with a corner, so that a site in the same place still shows.
      const iconAnchor = item.closest(".alarms") ? [0, size] : null;
      const className = `pin ${badge.className}`;
      const icon = L.divIcon({ className, html, iconSize: [size, size], iconAnchor });
      // What comes first in the report lies on top.
      marker = L.marker(place, { icon, zIndexOffset: isToday ? 1e6 - 500 * order : 0 });
      if (isToday) current.push(place);
      if (isToday && !badge.matches(".alarm, .motionless")) gatherings.push(place);
    }
    const details = () => item.querySelector(".card").cloneNode(true);
    marker.bindPopup(details, popup).addTo(map);
  });

  const show = (places) => {
    const view = { padding: [40, 40], maxZoom: 15, animate: false };
    map.invalidateSize().fitBounds(places.length ? places : dots, view);
  };
  show(current);
  matchMedia("print").addEventListener("change", () => show(current));
  // An alarm in another country would leave all the other stops under one pin.
  document.querySelector("#show-stops")?.addEventListener("click", () => show(gatherings));
}

// Paper cannot be unfolded.
addEventListener("beforeprint", () => {
  document.querySelectorAll("details").forEach((folded) => (folded.open = true));
});
document.querySelectorAll("#age").forEach(showAge);
document.querySelectorAll("#map-data").forEach((data) => drawMap(JSON.parse(data.textContent)));
