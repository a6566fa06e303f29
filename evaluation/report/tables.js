// Fits each table to the width that it has, so that no figure lies off the screen.

const MOST_CARD_COLUMNS = 20;

function fit(holder) {
  const overflows = () => holder.scrollWidth > holder.clientWidth;
  holder.classList.remove("tight", "cards", "matrix");
  if (!overflows()) return;
  holder.classList.add("tight");
  if (!overflows()) return;
  if (holder.querySelectorAll("th").length > MOST_CARD_COLUMNS) holder.classList.add("matrix");
  else holder.classList.replace("tight", "cards");
}

let fittedWidth;
function fitTables() {
  // A phone also resizes the window as its address bar comes and goes.
  if (fittedWidth === document.body.clientWidth) return;
  fittedWidth = document.body.clientWidth;
  document.querySelectorAll("section > .scrolls").forEach(fit);
}

fitTables();
addEventListener("resize", fitTables);
