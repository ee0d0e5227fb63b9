// A control's `data-edit` is the edit that the server applies. A menu or a drop target appends its
// value to that edit. Each request names the state that this tab has reached.

const PROGRESS_INTERVAL_MS = 300;
const KEYBOARD_DEBOUNCE_MS = 400;
const STATE_KEY = `state of ${location.pathname}`;
let queue = Promise.resolve();
let pendingCount = 0;
let jobId = "";
let unrenderedResponse = null;
let renderedStateId = "";
let renderedOwnGraph = "";
let draggedElement = null;
let isUsingKeyboard = false;

const buildUrl = (path, parameters = {}) =>
  `${path}?${new URLSearchParams({ state: sessionStorage.getItem(STATE_KEY) ?? "", job: jobId, ...parameters })}`;

// Requests run in order. `getBody` returns null if its request has been superseded.
function enqueueRequest(path, getBody, parameters) {
  pendingCount += 1;
  document.body.ariaBusy = "true";
  queue = queue.then(async () => {
    const body = await getBody();
    const response = body && (await runJob(path, body, parameters));
    if (response?.needs_search) {
      renderPanels();
      await runJob("edit", ["run"]);
    }
    // Replacing the controls would disturb a drag, or a menu whose later choice is still queued.
    if (--pendingCount === 0 && !draggedElement) renderPanels();
    document.body.ariaBusy = String(pendingCount > 0);
  });
}

async function runJob(path, body, parameters) {
  jobId = crypto.randomUUID();
  const progressTimer = setInterval(showProgress, PROGRESS_INTERVAL_MS);
  const response = await postRequest(buildUrl(path, parameters), body);
  clearInterval(progressTimer);
  getElement("progress").hidden = true;
  getElement("error").textContent = response.error ?? "";
  if (response.panels?.columns) {
    sessionStorage.setItem(STATE_KEY, response.state);
    unrenderedResponse = response;
  }
  return response;
}

async function showProgress() {
  getElement("progress").hidden = false;
  getElement("status").textContent = (await postRequest("progress", "")).status || "working";
}

function renderPanels() {
  const response = unrenderedResponse;
  // Without a new state, reset the menus so that they do not show a rejected choice.
  if (!response) return queryAll("form").forEach((form) => form.reset());
  [unrenderedResponse, renderedStateId] = [null, response.state];
  getElement("table").hidden = false;
  const openDetailsIds = queryAll("details[id][open]").map((element) => element.id);
  const selectedNames = getEdgeNames(selectedEdge);
  replacePanels(response.panels, () => {
    makeFocusable("#own g[data-node]");
    for (const id of openDetailsIds) getElement(id)?.setAttribute("open", "");
  });
  if (response.own_graph !== renderedOwnGraph) getElement("own-text").value = renderedOwnGraph = response.own_graph;
  selectEdge(getEdgeNames(selectedEdge) === selectedNames ? selectedEdge : null);
}

// A key holds node indices, which change with the set of variables.
const getNodeName = (node) => node?.querySelector("title").textContent;
const getEdgeNames = (key) => key?.split("-").map((index) => getNodeName(document.querySelector(`#result [data-node="${index}"]`))).join("\n");

document.addEventListener("edgeselect", async () => {
  const key = selectedEdge;
  getElement("edge_data").replaceChildren();
  const response = key && (await postRequest(buildUrl("evidence", { state: renderedStateId, job: "plot" }), key));
  if (response?.panels && key === selectedEdge) replacePanels(response.panels);
});

function showPane(name) {
  for (const pane of queryAll("[data-pane]")) pane.hidden = pane.dataset.pane !== name;
  for (const button of queryAll("#stage [data-show]")) button.ariaPressed = button.dataset.show === name;
  restoreViews();
  getElement("stage").firstElementChild.scrollIntoView({ block: "nearest" });
}

function openFile(file) {
  if (!file) return;
  selectEdge(null);
  const maxBytes = Number(getElement("file").dataset.maxBytes);
  if (file.size > maxBytes) getElement("error").textContent = `The workbench is limited to files of ${maxBytes / 2 ** 20} MB.`;
  else enqueueRequest("table", () => file, { name: file.name });
}

const sendEdit = (...edit) => enqueueRequest("edit", () => edit);
const getEdit = (control) => JSON.parse(control.dataset.edit);

// The arrow keys change a closed menu at every option, so wait for the one that the user stops at.
function sendMenuChoice(menu) {
  const { value } = menu;
  const delay = new Promise((resolve) => setTimeout(resolve, isUsingKeyboard ? KEYBOARD_DEBOUNCE_MS : 0));
  enqueueRequest("edit", () => delay.then(() => (menu.value === value ? [...getEdit(menu), value] : null)));
}

function chooseOwnNode(node) {
  const source = document.querySelector("#own .source");
  (source ?? node).classList.toggle("source");
  if (source && source !== node) sendEdit("toggle_arrow", getNodeName(source), getNodeName(node));
}

const CLICK_HANDLERS = {
  "button[data-edit]": (button, { detail }) => {
    const levels = queryAll("[data-level]", button.closest("details") ?? button).map(({ dataset }) => dataset.level);
    // The second click of a double click would answer the next question.
    if (detail < 2 || button.closest("#history")) sendEdit(...getEdit(button), ...levels);
  },
  "[data-move-up]": (button) => button.parentNode.previousElementSibling && button.parentNode.after(button.parentNode.previousElementSibling),
  "[data-show]": ({ dataset }) => showPane(dataset.show),
  "#own [data-node]": chooseOwnNode,
  "#check": () => {
    showPane("own");
    sendEdit("check_graph", getElement("own-text").value);
  },
  "#cancel": () => postRequest(buildUrl("progress"), "cancel"),
};

document.addEventListener("click", (event) => {
  for (const [selector, handler] of Object.entries(CLICK_HANDLERS)) {
    const element = event.target.closest(selector);
    if (element) return handler(element, event);
  }
});

document.addEventListener("keydown", () => (isUsingKeyboard = true));
document.addEventListener("pointerdown", () => (isUsingKeyboard = false));

document.addEventListener("change", ({ target }) => {
  const [file] = target.files ?? [];
  if (file) target.value = "";
  if (target.id === "file") openFile(file);
  else if (file) enqueueRequest("edit", async () => ["load_knowledge", await file.text()]);
  else if (target.id === "own-text") sendEdit("set_graph", target.value);
  else if (!target.dataset.edit) return;
  else if (target.matches("select")) sendMenuChoice(target);
  else sendEdit(...getEdit(target), target.type === "checkbox" && !target.checked ? "" : target.value);
});

document.addEventListener("dragstart", (event) => {
  draggedElement = event.target.closest?.("[draggable]");
  if (draggedElement) event.dataTransfer.setData("text/plain", draggedElement.textContent);
});
document.addEventListener("dragend", () => {
  draggedElement = null;
  if (!pendingCount) renderPanels();
});
document.addEventListener("dragover", (event) => {
  if (!draggedElement || event.target.closest("[data-slot]")) event.preventDefault();
});
document.addEventListener("drop", (event) => {
  event.preventDefault();
  const slot = event.target.closest("[data-slot]");
  if (draggedElement && slot) sendEdit(...getEdit(draggedElement), slot.dataset.slot);
  else openFile(event.dataTransfer.files[0]);
});
document.addEventListener("submit", (event) => event.preventDefault());

sendEdit("show");
