// Selecting an edge, in a picture or a table, highlights it everywhere and shows its explanation.

const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const MAX_CLICK_DISTANCE = 12;
let hoveredEdge = null;
let selectedEdge = null;
let lastClickedEdge = null;

function selectEdge(key) {
  const explanation = queryAll("[data-explanation]").find((element) => element.dataset.explanation === key);
  const premises = explanation ? explanation.dataset.premises.split(" ") : [];
  // An edge that a long page doesn't list still has its tooltip.
  const unlisted = document.getElementById("unlisted");
  const tooltip = !explanation && unlisted && document.querySelector(`g[data-edge="${key}"] title`);
  if (unlisted) Object.assign(unlisted, { hidden: !tooltip, textContent: tooltip?.textContent ?? "" });
  selectedEdge = explanation || tooltip ? key : null;
  document.body.classList.toggle("has-selection", selectedEdge !== null);
  for (const element of queryAll("[data-explanation]")) element.hidden = element.dataset.explanation !== (selectedEdge ?? "");
  for (const edge of queryAll("[data-edge]")) {
    edge.classList.toggle("selected", edge.dataset.edge === selectedEdge);
    edge.classList.toggle("premise", premises.includes(edge.dataset.edge));
  }
  document.dispatchEvent(new Event("edgeselect"));
}

// Return the focus to the edge, because the panel that holds it is about to be hidden.
function closeExplanation() {
  if (document.activeElement.closest(".explanation")) lastClickedEdge?.focus({ preventScroll: true });
  selectEdge(null);
}

function makeFocusable(selector) {
  for (const shape of queryAll(selector)) {
    shape.setAttribute("tabindex", "0");
    shape.setAttribute("role", "button");
  }
}

// Return the distance in pixels from the pointer to the curve of `edge`.
function computeDistance(edge, { clientX, clientY }) {
  const path = edge.querySelector("path");
  const matrix = path.getScreenCTM();
  const pointer = new DOMPoint(clientX, clientY).matrixTransform(matrix.inverse());
  const box = path.getBBox();
  const boxDistance = Math.max(box.x - pointer.x, pointer.x - box.x - box.width, box.y - pointer.y, pointer.y - box.y - box.height);
  if (boxDistance * matrix.a > MAX_CLICK_DISTANCE) return Infinity;
  let minDistance = Infinity;
  // The curve can't come nearer by more than the length of a step along it.
  for (let offset = path.getTotalLength(); offset >= 0; ) {
    const { x, y } = path.getPointAtLength(offset);
    const distance = Math.hypot(x - pointer.x, y - pointer.y);
    minDistance = Math.min(minDistance, distance);
    offset -= Math.max(0.5, distance - Math.min(minDistance, MAX_CLICK_DISTANCE / matrix.a));
  }
  return minDistance * matrix.a;
}

// Hit targets overlap in a dense diagram, so return the edge that is nearest to the pointer.
function findPointedEdge(event) {
  const { target } = event;
  if (target.closest("[data-unselectable]")) return null;
  const [hit, diagram] = [target.closest("[data-edge]"), target.closest(".graph svg")];
  const isOnLabel = hit && target.matches("text, path:has(+ text)");
  if (!diagram || isOnLabel || target.closest("[data-node]")) return hit;
  const ranked = queryAll("g[data-edge]:not(.filtered)", diagram).map((edge) => [computeDistance(edge, event), edge]);
  return ranked.filter(([distance]) => distance <= MAX_CLICK_DISTANCE).sort(([a], [b]) => a - b)[0]?.[1] ?? hit;
}

// Make each drawing in `root` a single tab stop, in which the arrow keys move between edges.
function enableRovingTabindex(root) {
  for (const picture of queryAll("svg:has(g[data-edge])", root)) {
    const edges = queryAll("g[data-edge]:not(.filtered)", picture);
    edges.forEach((edge, index) => {
      edge.setAttribute("role", "button");
      edge.setAttribute("tabindex", index ? "-1" : "0");
    });
    picture.onkeydown = (event) => {
      const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
      if (!step || !edges.includes(event.target)) return;
      event.preventDefault();
      const next = edges.at((edges.indexOf(event.target) + step) % edges.length);
      event.target.setAttribute("tabindex", "-1");
      next.setAttribute("tabindex", "0");
      next.focus();
    };
  }
}

document.addEventListener("pointermove", (event) => {
  const edge = findPointedEdge(event);
  if (edge === hoveredEdge) return;
  hoveredEdge?.classList.remove("hovered");
  (hoveredEdge = edge)?.classList.add("hovered");
});

document.addEventListener("click", (event) => {
  const { target } = event;
  const edge = event.detail ? findPointedEdge(event) : target.closest("[data-edge]");
  lastClickedEdge = edge ?? lastClickedEdge;
  if (edge) selectEdge(edge.dataset.edge === selectedEdge ? null : edge.dataset.edge);
  else if (target.closest("[data-close]")) closeExplanation();
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeExplanation();
  if (["Enter", " "].includes(event.key) && event.target.matches("g[role=button]")) {
    event.preventDefault();
    event.target.dispatchEvent(new MouseEvent("click", { bubbles: true }));
  }
});
