// The browser's side of refresh.py.

const ADDRESS = new URL("../_stcore/ledger", document.currentScript.src);
const drawn = () => document.querySelector("[data-ledger]")?.dataset;

async function redrawIfChanged() {
  const shown = drawn()?.ledger;
  if (!shown) return;
  const reply = await fetch(ADDRESS);
  if (!reply.ok || (await reply.text()) === shown || drawn()?.ledger !== shown) return;
  // R is Streamlit's shortcut for a rerun. It does nothing while a page is being drawn.
  for (const kind of ["keydown", "keyup"]) {
    document.body.dispatchEvent(new KeyboardEvent(kind, { key: "r", bubbles: true }));
  }
}

function poll() {
  // Streamlit itself says when the server cannot be reached.
  const again = () => setTimeout(poll, 1000 * (drawn()?.seconds ?? 1));
  redrawIfChanged().then(again, again);
}

poll();
