// A chart is searched as plain strings, and only the entry that is being read is laid out.
"use strict";
const chart = JSON.parse(byId("chart").textContent);
const keywords = new RegExp(chart.pattern, "gi");
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const element = (name, textContent, className = "") => Object.assign(document.createElement(name), { textContent, className });

// A day's codes are read together.
const entries = [];
for (const [date, kind, text, isNote] of chart.entries) {
  const last = entries.at(-1);
  if (isNote) entries.push({ date, kind, text, isNote });
  else if (last?.date === date && !last.isNote) last.lines.push(`${kind}: ${text}`);
  else entries.push({ date, isNote, lines: [`${kind}: ${text}`] });
}
for (const entry of entries) {
  if (entry.lines) Object.assign(entry, { kind: counted(entry.lines.length, "code"), text: entry.lines.join("\n") });
  entry.row = element("div", "", entry.isNote ? "" : "soft");
  entry.row.append(element("time", entry.date), element("span", entry.kind || "Note"), element("b", ""));
}

let pattern = keywords;
let firstHits = []; // The number of hits before each entry.
let total = 0;
let current = 0;
let hit = null; // Which of the current entry's hits, if the reader has jumped to one.
const draw = timeline(byId("timeline"), entries, (index) => show(index));

function find(query) {
  const words = query.trim().split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  pattern = words[0] ? new RegExp(words.join("\\s+"), "gi") : keywords;
  total = 0;
  firstHits = entries.map((entry) => {
    const hits = entry.text.match(pattern)?.length ?? 0;
    if (hits !== entry.hits) entry.row.lastChild.textContent = hits || "";
    entry.hits = hits;
    return (total += hits) - hits;
  });
  filter();
  const first = entries.findIndex((entry) => entry.hits);
  first < 0 ? show(current) : show(first, 0);
}

function filter() {
  for (const entry of entries) entry.row.hidden = byId("only").checked && !entry.hits;
}

function show(index, which = null) {
  const entry = entries[index];
  if (!entry) return void (byId("text").textContent = "This chart has no notes or codes.");
  const isNew = index !== current;
  entries[current].row.removeAttribute("aria-current");
  [current, hit] = [index, which];
  const pieces = document.createDocumentFragment();
  let end = 0;
  for (const found of entry.text.matchAll(pattern)) {
    pieces.append(entry.text.slice(end, found.index), element("mark", found[0]));
    end = found.index + found[0].length;
  }
  pieces.append(entry.text.slice(end));
  byId("text").replaceChildren(pieces);
  byId("heading").textContent = `${entry.date} · ${entry.kind || "Note"}`;
  const all = counted(total, pattern === keywords ? "keyword hit" : "result");
  byId("hits").textContent = hit === null ? all : `${(firstHits[index] + hit + 1).toLocaleString("en")} of ${all}`;
  entry.row.setAttribute("aria-current", "true");
  entry.row.scrollIntoView({ block: "nearest" });
  if (isNew) byId("text").parentNode.scrollTop = 0;
  const mark = byId("text").children[hit];
  mark?.classList.add("here");
  mark?.scrollIntoView({ block: "center" });
  draw(current);
}

function jump(step) {
  if (!total) return;
  const wanted = (firstHits[current] + (hit === null ? Math.min(step, 0) : hit + step) + total) % total;
  const index = firstHits.findLastIndex((before) => before <= wanted);
  show(index, wanted - firstHits[index]);
}

function move(step) {
  let index = current + step;
  while (entries[index]?.row.hidden) index += step;
  if (entries[index]) show(index);
}

function read(step) {
  const pane = byId("text").parentNode;
  const before = pane.scrollTop;
  pane.scrollTop += step * 0.8 * pane.clientHeight;
  if (pane.scrollTop === before) move(step);
}

function search(query) {
  find((byId("search").value = query));
  backToReading();
}

function listKeywordsFound() {
  const counts = new Map();
  for (const found of entries.flatMap((entry) => (entry.hits ? entry.text.match(keywords) : []))) {
    const word = found.toLowerCase().replace(/\s+/g, " ");
    counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  for (const [word, count] of [...counts].sort((a, b) => b[1] - a[1])) {
    const chip = byId("found").appendChild(element("button", `${word} ${count}`, "chip"));
    chip.tabIndex = -1;
    chip.onclick = () => search(byId("search").value === word ? "" : word);
  }
}

entries.forEach((entry, index) => (entry.row.onclick = () => (show(index), backToReading())));
byId("on").onclick = () => jump(1);
byId("back").onclick = () => jump(-1);
byId("only").onchange = () => (filter(), show(current, hit), backToReading());
byId("search").oninput = (event) => find(event.target.value);
byId("search").onfocus = (event) => event.target.select();
addEventListener("resize", () => draw(current));
document.addEventListener("keydown", (event) => {
  const inSearch = event.target.id === "search";
  if ((event.ctrlKey || event.metaKey) && event.key === "f") byId("search").focus(); // The browser's would see one note.
  else if (event.key === "Escape" && event.target.id !== "comment" && (inSearch || byId("search").value)) search("");
  else if (event.key === "Enter" && inSearch) backToReading();
  else if (event.key === "ArrowDown" && isShortcut(event)) move(1);
  else if (event.key === "ArrowUp" && isShortcut(event)) move(-1);
  else if (event.key === " " && !event.target.matches("input, button")) read(event.shiftKey ? -1 : 1);
  else return;
  event.preventDefault();
});

const notes = entries.filter((entry) => entry.isNote).length;
byId("size").textContent = `${counted(notes, "note")}, ${counted(chart.entries.length - notes, "code")}`;
for (const entry of entries) byId("entries").append(entry.row);
find("");
listKeywordsFound();
