const slides = [...document.querySelectorAll("section")];
const steps = {
  ArrowRight: 1, ArrowDown: 1, PageDown: 1, " ": 1, End: slides.length,
  ArrowLeft: -1, ArrowUp: -1, PageUp: -1, Home: -slides.length,
};

addEventListener("keydown", (event) => {
  if (!(event.key in steps) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const current = Math.round(scrollY / slides[0].offsetHeight);
  const next = Math.min(Math.max(current + steps[event.key], 0), slides.length - 1);
  slides[next].scrollIntoView();
});

// Make each slide's text smaller until all of it is in view.
function fitText() {
  for (const text of document.querySelectorAll(".text")) {
    for (let percent = 100; percent >= 55; percent -= 5) {
      text.style.fontSize = `${percent}%`;
      if (text.scrollHeight <= text.clientHeight && text.scrollWidth <= text.clientWidth) break;
    }
  }
}
addEventListener("resize", fitText);
fitText();
