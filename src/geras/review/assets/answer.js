// The page moves on only once the server has said that the answer is on disk.
"use strict";
const comment = byId("comment");
const chosen = () => document.querySelector("#answer [aria-pressed=true]");
const isUnsaved = () => comment.value !== comment.defaultValue;
let saving = Promise.resolve();
let isLeaving = false;

async function send(button) {
  const said = { answer: button.value, comment: comment.value };
  try {
    const headers = { "Content-Type": "application/json" };
    const reply = await fetch(location.href, { method: "POST", headers, body: JSON.stringify(said) });
    if (!reply.ok) throw new Error(await reply.text());
    const { next } = await reply.json();
    comment.defaultValue = said.comment;
    byId("problem").hidden = true;
    return next;
  } catch (error) {
    const why = error instanceof TypeError ? "geras review has stopped. Start it again, and open its new link." : error.message;
    byId("problem").textContent = `Not saved. ${why}`;
    byId("problem").hidden = false;
    return null;
  }
}

// One at a time, so that a comment cannot overtake the answer that follows it.
const save = (button) => (saving = saving.then(() => send(button)));

for (const button of document.querySelectorAll("#answer button")) {
  button.addEventListener("click", async () => {
    if (isLeaving) return;
    isLeaving = true;
    const next = await save(button);
    if (!next) return void (isLeaving = false);
    sessionStorage.setItem("saved", `Saved your last answer: ${button.firstChild.data.trim()}`);
    location.assign(next);
  });
}

comment.addEventListener("keydown", (event) => {
  if (["Enter", "Escape"].includes(event.key) && !event.isComposing) backToReading();
});
comment.addEventListener("change", async () => {
  if (chosen() && !isLeaving && (await save(chosen()))) byId("saved").textContent = "Saved your words";
});
addEventListener("beforeunload", (event) => isUnsaved() && event.preventDefault());
// A page that the Back button restores from memory would show the answer as it was.
addEventListener("pageshow", (event) => event.persisted && location.reload());
