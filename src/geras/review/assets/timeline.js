// Notes above the line and codes below it. Each kind of tick is one path, so thousands draw at once.
"use strict";
function timeline(svg, entries, choose) {
  const [LEFT, RIGHT] = [46, 14];
  const times = entries.map((entry) => Date.parse(entry.date));
  const [first, last] = [times[0], times.at(-1)];
  let width = svg.clientWidth;
  const x = (time) => LEFT + (width - LEFT - RIGHT) * (last > first ? (time - first) / (last - first) : 0.5);
  const add = (name, attributes, text = "") => {
    const shape = svg.appendChild(document.createElementNS(svg.namespaceURI, name));
    for (const [key, value] of Object.entries(attributes)) shape.setAttribute(key, value);
    shape.textContent = text;
  };

  function addDates() {
    const months = (last - first) / 2.63e9;
    const step = [1, 3, 6, 12, 24, 60].find((n) => months / n < width / 90) ?? 120;
    const day = new Date(Date.UTC(new Date(first).getUTCFullYear(), 0));
    for (; day <= last; day.setUTCMonth(day.getUTCMonth() + step)) {
      if (day < first) continue;
      const text = day.toLocaleDateString("en", { timeZone: "UTC", year: "numeric", month: step < 12 ? "short" : undefined });
      add("line", { x1: x(day), x2: x(day), y1: 6, y2: 54 });
      add("text", { x: x(day), y: 66, "text-anchor": "middle" }, text);
    }
  }

  svg.addEventListener("click", (event) => {
    const box = svg.getBoundingClientRect();
    const isAbove = event.clientY - box.top < 30;
    const away = (i) => Math.abs(x(times[i]) - event.clientX + box.left) + 4 * (entries[i].isNote !== isAbove) + 2 * !entries[i].hits;
    if (entries.length) choose(times.reduce((best, _, i) => (away(i) < away(best) ? i : best), 0));
  });

  return function draw(current) {
    width = svg.clientWidth;
    svg.replaceChildren();
    if (!entries.length) return;
    addDates();
    add("line", { x1: LEFT, x2: width - RIGHT, y1: 30, y2: 30 });
    add("text", { y: 24 }, "Notes");
    add("text", { y: 43 }, "Codes");
    for (const [name, height, hasHits] of [["plain", 10, false], ["hit", 20, true]]) {
      const tick = (entry, i) => (entry.hits > 0 === hasHits ? `M${x(times[i])} ${entry.isNote ? "29v-" : "31v"}${height}` : "");
      add("path", { class: name, d: entries.map(tick).join("") });
    }
    add("path", { class: "here", d: `M${x(times[current])} 54V7l-5 -7h10l-5 7` });
  };
}
