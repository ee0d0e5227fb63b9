// The page sends its state to the server, which responds with the HTML of each panel.

const ROW_COUNTS = getElement("rows").dataset.rowCounts.split(" ").map(Number);
const DEBOUNCE_MS = 250;

let state = {};
let nodes = [];
let sourceIndex = null; // the index of the node that a new arrow starts from
let debounceTimer;
let evidenceBeforeTyping = null; // the evidence at the start of the current typing session
let startsHistoryEntry = false; // whether the typing has begun to replace earlier text
let wasDeleting = false;
let typingError = ""; // the parse error of the typed text, which stays in the text area

function parseUrlHash() {
  const query = new URLSearchParams(location.hash.slice(1));
  const parsed = { do: query.getAll("do"), vary: query.getAll("vary"), hide: query.getAll("hide"), together: query.has("together") };
  for (const key of ["graph", "layout"]) if (query.has(key)) parsed[key] = query.get(key);
  for (const key of ["rows", "seed"]) if (query.has(key)) parsed[key] = Number(query.get(key));
  return parsed;
}

function buildUrlHash() {
  const query = new URLSearchParams({ graph: state.graph });
  for (const key of ["do", "vary", "hide"]) for (const name of state[key]) query.append(key, name);
  if (state.together) query.set("together", "1");
  query.set("rows", state.rows);
  if (state.seed) query.set("seed", state.seed);
  if (state.layout) query.set("layout", state.layout);
  return `#${query}`;
}

const requestPanels = (kind, request) => postRequest(`panels/${kind}`, request);
const makeGraphsFocusable = () => makeFocusable("#truth g[data-node], #truth g[data-edge], #class g[data-edge]");

// Changes run in order, each on the state that the previous one produced.
let queue = Promise.resolve();
let pendingCount = 0;

function enqueueChange(makeRequest, historyMethod = "pushState") {
  pendingCount += 1;
  document.body.ariaBusy = "true";
  queue = queue.then(async () => {
    const request = await makeRequest();
    if (request && !request.typed) evidenceBeforeTyping = null;
    if (request) applyResponse(await requestPanels("class", { ...state, ...request }), request, historyMethod);
    document.body.ariaBusy = String(--pendingCount > 0);
  });
}

function applyResponse(response, request, historyMethod) {
  const replacesText = "graph" in request || ("edit" in request && (request.edit[0] !== "hide" || response.state?.graph !== state.graph));
  if (request.typed) typingError = response.error ?? "";
  else if (replacesText && !response.error) typingError = "";
  getElement("error").textContent = response.error ?? typingError;
  selectSource(null);
  if (response.error) {
    if (!nodes.length) getElement("text").value = request.graph ?? "";
    // The history entry holds text that doesn't parse, so that Back can restore it.
    if (request.typed) history.replaceState({ draft: request.graph, error: typingError }, "");
    return;
  }
  const hasSameNodes = JSON.stringify(nodes) === JSON.stringify(response.nodes);
  ({ state, nodes } = response);
  replacePanels(response.panels, makeGraphsFocusable);
  selectEdge(hasSameNodes ? selectedEdge : null);
  if (request.restored?.draft !== undefined) getElement("error").textContent = typingError = request.restored.error;
  if (!request.typed && replacesText) getElement("text").value = request.restored?.draft ?? state.graph;
  getElement("class-summary").textContent = getElement("size").parentNode.textContent;
  getElement("rows").value = ROW_COUNTS.indexOf(state.rows);
  showRowCount();
  for (const preset of queryAll("[data-preset]")) preset.ariaPressed = preset.dataset.preset === state.graph;
  const keptDraft = typingError ? history.state : null;
  if (location.hash !== buildUrlHash() || history.state !== keptDraft) history[historyMethod](keptDraft, "", buildUrlHash());
  for (const kind of ["recovery", "audit"]) getElement(kind).ariaBusy = "true";
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(() => ["recovery", "audit"].forEach(refreshSlowPanel), DEBOUNCE_MS);
}

const runningPanels = new Set();

async function refreshSlowPanel(kind) {
  if (runningPanels.has(kind)) return;
  runningPanels.add(kind);
  let requestedState, response;
  while (requestedState !== state) response = await requestPanels(kind, (requestedState = state));
  runningPanels.delete(kind);
  if (response.error) getElement(kind).textContent = response.error;
  else replacePanels(response.panels, makeGraphsFocusable);
  getElement(kind).ariaBusy = "false";
}

function showRowCount() {
  getElement("count").value = `${ROW_COUNTS[getElement("rows").value].toLocaleString("en")} rows`;
}

function selectSource(index) {
  sourceIndex = index;
  for (const node of queryAll("#truth [data-node]")) node.classList.toggle("source", node.dataset.node === sourceIndex);
  getElement("explanation").hidden = sourceIndex !== null;
  getElement("source").hidden = sourceIndex === null;
  getElement("source").querySelector("b").textContent = nodes[sourceIndex] ?? "";
}

function editGraph(action, ...indices) {
  const names = indices.map((index) => nodes[index]);
  enqueueChange(() => ({ edit: [action, ...names] }));
}

function toggleSelection(key, name) {
  enqueueChange(() => ({ [key]: state[key].includes(name) ? state[key].filter((other) => other !== name) : [...state[key], name] }));
}

const listHiddenNodes = () => queryAll("[data-hide][aria-pressed=true]").map(({ dataset }) => nodes[dataset.hide]);

const OBSERVATIONAL_EVIDENCE = { do: [], vary: [], together: false };
const CLICK_HANDLERS = {
  "[data-preset]": ({ preset }) => enqueueChange(() => ({ ...OBSERVATIONAL_EVIDENCE, hide: [], layout: "", graph: preset })),
  "[data-saved]": () => getElement("saved").click(),
  "[data-run]": (data) => {
    const name = nodes[data.run];
    enqueueChange(() => ({ do: [...state.do, name] }));
  },
  "[data-member]": ({ member }) => enqueueChange(() => ({ graph: member, layout: state.layout || state.graph, hide: listHiddenNodes() })),
  "#rearrange": () => enqueueChange(() => ({ layout: "" })),
  "#observe": () => enqueueChange(() => OBSERVATIONAL_EVIDENCE),
  "[data-do]": (data) => toggleSelection("do", nodes[data.do]),
  "[data-vary]": (data) => toggleSelection("vary", nodes[data.vary]),
  "[data-hide]": (data) => editGraph("hide", data.hide),
  "#together": () => enqueueChange(() => ({ together: !state.together })),
  "#redraw": () => enqueueChange(() => ({ seed: state.seed + 1 })),
  "[data-edit]": (data) => editGraph(data.edit, ...selectedEdge.split("-")),
  "[data-remove]": () => editGraph("remove", sourceIndex),
  "[data-cancel], [data-edge]": () => selectSource(null),
  "#truth [data-node]": ({ node }) => {
    selectEdge(null);
    if (sourceIndex === null || sourceIndex === node) selectSource(sourceIndex === node ? null : node);
    else editGraph("connect", sourceIndex, node);
  },
};

document.addEventListener("click", ({ target, detail }) => {
  // The second click of a double click would hit the next experiment's button.
  if (detail > 1 && target.closest("[data-run]")) return;
  for (const [selector, handler] of Object.entries(CLICK_HANDLERS)) {
    const element = target.closest(selector);
    if (element) return handler(element.dataset);
  }
});

document.addEventListener("keydown", ({ key, target, ctrlKey, metaKey }) => {
  if (key === "Escape") selectSource(null);
  if (ctrlKey || metaKey || !target.matches("g[role=button]")) return;
  const { node, edge } = target.dataset;
  if (key === "r" && edge) editGraph("reverse", ...edge.split("-"));
  if (key === "Delete" || key === "Backspace") edge ? editGraph("disconnect", ...edge.split("-")) : editGraph("remove", node);
});

getElement("text").addEventListener("beforeinput", ({ target, inputType }) => {
  const isDeleting = inputType.startsWith("delete");
  startsHistoryEntry ||= target.selectionStart !== target.selectionEnd || (isDeleting && !wasDeleting);
  wasDeleting = isDeleting;
});
getElement("text").addEventListener("input", ({ target }) => {
  const graph = target.value;
  enqueueChange(async () => {
    // Debounce, so that partly typed names don't become variables.
    if (graph === target.value) await new Promise((resolve) => setTimeout(resolve, DEBOUNCE_MS));
    if (graph !== target.value) return null;
    // Typing adds a history entry whenever it replaces text. Selections persist while names change.
    if (!evidenceBeforeTyping || startsHistoryEntry) history.pushState(null, "", location.href);
    startsHistoryEntry = false;
    evidenceBeforeTyping ??= { do: state.do, vary: state.vary, hide: state.hide, together: state.together };
    return { ...evidenceBeforeTyping, graph, layout: "", typed: true };
  }, "replaceState");
});
getElement("text").addEventListener("blur", () => enqueueChange(() => (evidenceBeforeTyping = null)));
getElement("rows").addEventListener("input", showRowCount);
getElement("rows").addEventListener("change", ({ target }) => {
  const rows = ROW_COUNTS[target.value];
  enqueueChange(() => ({ rows }));
});
getElement("add").addEventListener("submit", (event) => {
  event.preventDefault();
  const name = getElement("name").value.trim();
  getElement("name").value = "";
  enqueueChange(() => ({ edit: ["add", name] }));
});

function loadUrlHash() {
  enqueueChange(() => ({ graph: undefined, rows: undefined, seed: undefined, layout: undefined, restored: history.state, ...parseUrlHash() }), "replaceState");
}
window.addEventListener("popstate", loadUrlHash);
loadUrlHash();
