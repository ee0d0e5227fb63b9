// Requests to the server and panel updates, shared by the lab's pages.

const getElement = (id) => document.getElementById(id);

async function postRequest(path, body) {
  try {
    const response = await fetch(path, { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) });
    return await response.json();
  } catch {
    return { error: "The server did not respond. Is equiclass lab still running?" };
  }
}

document.addEventListener("click", ({ target }) => target.id === "error" && target.replaceChildren());

// Replace each panel's HTML, and restore the focus to the same control, or else to its panel.
function replacePanels(panels, onReplaced = () => {}) {
  const focused = document.activeElement;
  const { node, edge } = focused.dataset;
  const panelId = focused.closest("figure[id], div[id]")?.id;
  for (const [id, html] of Object.entries(panels)) getElement(id).innerHTML = html;
  restoreViews();
  onReplaced();
  if (focused.isConnected) return;
  const selector = `#${panelId} [data-node="${node}"], #${panelId} [data-edge="${edge}"]`;
  const focusTarget = [getElement(focused.id), document.querySelector(selector)].find((element) => element && !element.disabled) ?? getElement(panelId);
  if (focusTarget === getElement(panelId)) focusTarget?.setAttribute("tabindex", "-1");
  const hasTypedText = focused.type === "text" && focused.value !== focused.defaultValue;
  if (hasTypedText && focusTarget?.id === focused.id) focusTarget.value = focused.value;
  focusTarget?.focus({ preventScroll: true });
}
