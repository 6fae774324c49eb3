// `data-k` lists the keys that a click follows, and `data-u` further ones with which an element lights up.
let hue = 50;

addEventListener("click", ({ target }) => {
  const clicked = target.closest("[data-k]");
  if (!clicked) return;
  const selector = clicked.dataset.k.split(" ").map(key => `[data-k~="${key}"], [data-u~="${key}"]`).join();
  const colour = clicked.style.background ? "" : `hsl(${hue} 90% 55% / 45%)`;
  if (colour) hue += 137;
  for (const column of clicked.closest(".stages").querySelectorAll(".code")) {
    const matches = column.querySelectorAll(selector);
    matches.forEach(match => (match.style.background = colour));
    if (colour && matches.length && !column.contains(clicked)) {
      column.scrollTop = matches[0].offsetTop - column.clientHeight / 3;
    }
  }
});

addEventListener("keydown", ({ key }) => {
  if (key === "Escape") document.querySelectorAll("[style]").forEach(match => match.removeAttribute("style"));
});
