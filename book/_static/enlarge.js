// A tap, a click, Enter or Space enlarges a picture. Another tap, or Escape, closes it.
"use strict";

document.addEventListener("DOMContentLoaded", () => {
  // At this width the smallest labels can be read. A narrower screen pans over the picture.
  const READABLE_WIDTH_PX = 860;
  const SHARE_OF_SCREEN = 0.94;
  const GREATEST_SCALE = 2;

  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.className = "enlarged";
  dialog.tabIndex = -1;
  dialog.setAttribute("aria-label", "Enlarged picture");
  dialog.innerHTML = '<button type="button">Close</button><img alt="">';
  const enlarged = dialog.querySelector("img");
  dialog.addEventListener("click", () => dialog.close());
  // Sphinx's own shortcuts would swallow Escape.
  dialog.addEventListener("keydown", (event) => event.stopPropagation());

  function widthFor(picture) {
    const aspectRatio = picture.width / picture.height;
    const fitting = SHARE_OF_SCREEN * Math.min(innerWidth, innerHeight * aspectRatio);
    const readable = Math.min(picture.naturalWidth, READABLE_WIDTH_PX);
    return Math.min(Math.max(fitting, readable), GREATEST_SCALE * picture.naturalWidth);
  }

  // `across` and `down` are the point to bring into view, as shares of the picture's sides.
  function enlarge(picture, across, down) {
    enlarged.src = picture.src;
    enlarged.alt = picture.alt;
    enlarged.width = widthFor(picture);
    enlarged.style.aspectRatio = `auto ${picture.width} / ${picture.height}`;
    picture.focus({ preventScroll: true }); // a dialog gives the focus back as it closes
    dialog.showModal();
    dialog.focus(); // so that the arrow keys pan
    dialog.scrollTo(
      across * dialog.scrollWidth - dialog.clientWidth / 2,
      down * dialog.scrollHeight - dialog.clientHeight / 2,
    );
  }

  for (const picture of document.querySelectorAll("article img")) {
    picture.tabIndex = 0;
    picture.setAttribute("role", "button");
    picture.setAttribute("aria-haspopup", "dialog");
    picture.addEventListener("click", (event) => {
      event.preventDefault(); // Sphinx links a scaled picture to its file
      enlarge(picture, event.offsetX / picture.width, event.offsetY / picture.height);
    });
    picture.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      enlarge(picture, 0, 0);
    });
  }
});
