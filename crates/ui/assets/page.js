// Three conveniences: the theme switch, the copy button and the search key. Every page works without them.
"use strict";

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("ephor-theme") ?? "";
root.classList.add("has-script");

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("ephor-theme", root.dataset.theme);
}

async function copy(button) {
  const code = button.parentElement.querySelector("code");
  const label = button.querySelector("span");
  try {
    await navigator.clipboard.writeText(code.textContent);
    label.textContent = "Copied";
  } catch {
    // A page that came over plain HTTP has no clipboard.
    getSelection().selectAllChildren(code);
    label.textContent = "Press Ctrl+C";
  }
  setTimeout(() => (label.textContent = "Copy"), 3000);
}

addEventListener("click", ({ target }) => {
  if (target.closest("#theme")) switchTheme();
  if (target.closest(".copy")) copy(target.closest(".copy"));
});

addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.closest("input, select") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    document.getElementById("find").focus();
  }
});
