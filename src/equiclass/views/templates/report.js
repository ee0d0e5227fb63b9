const neighbourhoodMenu = document.getElementById("neighbourhood");

function showNeighbourhood(nodeIndex) {
  for (const panel of queryAll("[data-neighbourhood]")) {
    panel.hidden = panel.dataset.neighbourhood !== nodeIndex;
  }
}

enableRovingTabindex(document);
restoreViews();
neighbourhoodMenu?.addEventListener("change", () => showNeighbourhood(neighbourhoodMenu.value));

document.addEventListener("click", ({ target }) => {
  if (!neighbourhoodMenu) return;
  const nodeIndex = target.closest("[data-node]")?.dataset.node;
  if (queryAll("option", neighbourhoodMenu).some((option) => option.value === nodeIndex)) {
    neighbourhoodMenu.value = nodeIndex;
    showNeighbourhood(nodeIndex);
    neighbourhoodMenu.scrollIntoView({ block: "start", behavior: "smooth" });
  }
});

window.addEventListener("beforeprint", () => {
  selectEdge(null);
  for (const details of queryAll("details")) details.open = true;
});
