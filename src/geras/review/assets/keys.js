// A key does what a click on the element with that `data-key` does.
"use strict";
const byId = (id) => document.getElementById(id);
const isTyping = (event) => event.target.matches("input:not([type=checkbox])");
const isShortcut = (event) => !(event.ctrlKey || event.metaKey || event.altKey || isTyping(event));
const backToReading = () => document.querySelector(".reading")?.focus();

document.addEventListener("keydown", (event) => {
  if (!isShortcut(event)) return;
  const target = [...document.querySelectorAll("[data-key]")].find((e) => e.dataset.key === event.key.toLowerCase());
  if (!target) return;
  event.preventDefault();
  if (event.repeat && target.closest("#answer")) return; // A key held down must not answer what no one has read.
  target.matches(".field input") ? target.focus() : target.click();
});

byId("saved")?.append(sessionStorage.getItem("saved") ?? "");
sessionStorage.removeItem("saved");
