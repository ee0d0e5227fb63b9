// The graph view's zoom, panning and filters. Their settings outlive a replacement of the view.

const ZOOM_STEP = 1.4;
const MAX_ZOOM = 8;
const MIN_DRAG_DISTANCE = 5;
const viewSettings = new Map();

function getViewSettings(view) {
  const { viewId } = view.dataset;
  if (!viewSettings.has(viewId)) viewSettings.set(viewId, { zoom: 1, left: 0, top: 0, filters: {} });
  return viewSettings.get(viewId);
}

// Zoom so that the point of the drawing at (clientX, clientY) stays there.
function zoomView(view, zoom, { clientX, clientY } = {}) {
  const viewport = view.querySelector(".viewport");
  const canvas = viewport.firstElementChild;
  const box = viewport.getBoundingClientRect();
  const [x, y] = [clientX ?? box.x + box.width / 2, clientY ?? box.y + box.height / 2];
  const before = canvas.getBoundingClientRect();
  zoom = getViewSettings(view).zoom = Math.min(Math.max(zoom, 1), MAX_ZOOM);
  view.classList.toggle("zoomed", zoom > 1);
  viewport.style.height = zoom > 1 ? `${box.height}px` : "";
  view.style.setProperty("--zoom", zoom);
  const after = canvas.getBoundingClientRect();
  viewport.scrollBy(
    after.x + ((x - before.x) * after.width) / before.width - x,
    after.y + ((y - before.y) * after.height) / before.height - y,
  );
}

function filterView(view) {
  const getValue = (name) => view.querySelector(`[data-filter=${name}]`)?.value ?? "";
  const minProbability = Number(getValue("probability"));
  const chosenNodes = [...new Set([getValue("node"), getValue("other-node")])].filter(Boolean).sort((a, b) => a - b);
  const { keys, sets } = JSON.parse(view.querySelector("[data-focus-sets]").dataset.focusSets);
  const focusedKeys = new Set(chosenNodes.length ? (sets[chosenNodes.join("-")] ?? []).map((index) => keys[index]) : keys);
  const shownKeys = new Set();
  for (const edge of queryAll("g[data-edge]", view)) {
    const isShown = focusedKeys.has(edge.dataset.edge) && Number(edge.dataset.probability ?? 100) >= minProbability;
    edge.classList.toggle("filtered", !isShown);
    if (isShown) shownKeys.add(edge.dataset.edge);
  }
  const shownNodes = new Set([...chosenNodes, ...[...shownKeys].flatMap((key) => key.split("-"))]);
  for (const node of queryAll("g[data-node]", view)) {
    node.classList.toggle("faded", chosenNodes.length > 0 && !shownNodes.has(node.dataset.node));
    node.classList.toggle("focused", chosenNodes.includes(node.dataset.node));
  }
  view.querySelector("[data-threshold]")?.replaceChildren(`${minProbability}%`);
  const pathNote = chosenNodes.length > 1 ? ": the directed paths, and those within one edge of the shortest" : "";
  view.querySelector(".filter-status").textContent = shownKeys.size < keys.length ? `${shownKeys.size} of ${keys.length} edges shown${pathNote}.` : "";
  enableRovingTabindex(view);
}

// A menu's setting is stored as its text, because a node's index changes with the set of nodes.
function storeFilter(control) {
  const view = control.closest(".graph-view");
  getViewSettings(view).filters[control.dataset.filter] = control.selectedOptions?.[0].text ?? control.value;
  filterView(view);
}

function restoreViews() {
  for (const view of queryAll(".graph-view:not([data-restored])")) {
    if (!view.checkVisibility()) continue;
    view.dataset.restored = "";
    const { zoom, left, top, filters } = getViewSettings(view);
    for (const control of queryAll("[data-filter]", view)) {
      const stored = filters[control.dataset.filter];
      if (control.options) control.value = [...control.options].find(({ text }) => text === stored)?.value ?? "";
      else control.value = stored ?? 0;
    }
    if (!view.querySelector(".view-controls")) {
      enableRovingTabindex(view);
      continue;
    }
    filterView(view);
    zoomView(view, zoom);
    view.querySelector(".viewport").scrollTo(left, top);
  }
}

document.addEventListener("input", ({ target }) => target.dataset.filter && storeFilter(target));

// Pointing at a variable dims the edges of the others.
document.addEventListener("pointerover", ({ target, pointerType }) => {
  for (const edge of queryAll("g.dimmed")) edge.classList.remove("dimmed");
  const node = pointerType === "mouse" && target.closest(".graph-view.graph:has(.view-controls) g[data-node]");
  if (!node) return;
  for (const edge of queryAll("g[data-edge]", node.closest("svg"))) {
    edge.classList.toggle("dimmed", !edge.dataset.edge.split("-").includes(node.dataset.node));
  }
});

document.addEventListener("click", ({ target }) => {
  const view = target.closest(".graph-view");
  const zoomStep = target.closest("[data-zoom]")?.dataset.zoom;
  if (zoomStep) zoomView(view, zoomStep === "0" ? 1 : getViewSettings(view).zoom * ZOOM_STEP ** zoomStep);
  const node = target.closest("g[data-node]")?.dataset.node;
  const menu = view?.querySelector("[data-filter=node]");
  if (node && menu && !("editable" in view.dataset)) {
    menu.value = menu.value === node ? "" : node;
    storeFilter(menu);
  }
});

document.addEventListener("wheel", (event) => {
  const view = event.target.closest(".graph-view:has(.view-controls)");
  if (!view || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  zoomView(view, getViewSettings(view).zoom * ZOOM_STEP ** (-event.deltaY / 100), event);
}, { passive: false });

document.addEventListener("scroll", ({ target }) => {
  if (!target.matches?.(".viewport") || !target.isConnected) return;
  Object.assign(getViewSettings(target.closest(".graph-view")), { left: target.scrollLeft, top: target.scrollTop });
}, true);

// A touch scrolls the viewport natively; this lets a mouse drag it too.
document.addEventListener("pointerdown", (start) => {
  const viewport = start.target.closest(".zoomed .viewport");
  if (!viewport || start.pointerType !== "mouse" || start.button || start.target === viewport) return;
  const [left, top] = [viewport.scrollLeft + start.clientX, viewport.scrollTop + start.clientY];
  const drag = new AbortController();
  const options = { signal: drag.signal, capture: true };
  let hasMoved = false;
  window.addEventListener("pointermove", ({ clientX, clientY }) => {
    hasMoved ||= Math.hypot(clientX - start.clientX, clientY - start.clientY) > MIN_DRAG_DISTANCE;
    if (hasMoved) viewport.scrollTo(left - clientX, top - clientY);
  }, options);
  window.addEventListener("click", (event) => {
    if (hasMoved) event.stopPropagation();
    drag.abort();
  }, options);
  window.addEventListener("pointerup", () => setTimeout(() => drag.abort()), options);
});
