const list = document.getElementById("topics");
const search = document.getElementById("search");
const order = document.getElementById("order");
const topics = [...list.children].map((row) => ({
  row,
  words: [...row.querySelectorAll(".words span")],
  ...row.dataset,
}));

function show() {
  const typed = search.value.normalize("NFC").toLowerCase().split(/[\s,]+/).filter(Boolean);
  const begins = (word, start) => word.textContent.startsWith(start) || word.textContent.includes("-" + start);
  let shown = 0;
  for (const { row, words, topic } of topics) {
    row.hidden = !typed.every((start) => start === topic || words.some((word) => begins(word, start)));
    for (const word of words) word.classList.toggle("found", typed.some((start) => begins(word, start)));
    shown += !row.hidden;
  }
  document.getElementById("shown").textContent = typed.length ? `${shown} of ${topics.length} topics` : "";
}

function sort() {
  const sign = order.value === "prevalence" ? -1 : 1;
  topics.sort((a, b) => sign * (a[order.value] - b[order.value]) || a.topic - b.topic);
  list.append(...topics.map(({ row }) => row));
}

search.addEventListener("input", show);
order.addEventListener("change", sort);
