// The browser's side of history.py: one entry for each step, and the scroll position on arrival.

const SIGNAL = "_step";
const push = history.pushState.bind(history);
const replace = history.replaceState.bind(history);
const scroller = () => document.querySelector("[data-testid=stMain]");

let stepping = false;
// Until the visitor takes over, the view is held at a number of pixels or at the link's place,
// because charts and tables above it gain their height one by one. Without a mark, that is the top.
let held = null;
let visit = null;
let left = null;
let pause;

function keepHistory() {
  const write = (usual) => (_state, _title, url) => {
    if (new URL(url, location).searchParams.has(SIGNAL)) {
      startStep();
    } else if (stepping && usual === push) {
      stepping = false;
      addEntry(url);
    } else {
      replace(history.state, "", url);
    }
  };
  history.pushState = write(push);
  history.replaceState = write(replace);
}

function startStep() {
  stepping = true;
  // Streamlit empties the page, and so scrolls it, before it changes the URL.
  held = scroller().scrollTop;
  left = null;
}

function addEntry(url) {
  rememberPosition();
  push({ top: 0 }, "", url);
  held = null;
}

function rememberPosition() {
  clearTimeout(pause);
  replace({ top: typeof held === "number" ? held : scroller().scrollTop }, "");
}

function followLink(event) {
  const link = event.target.closest?.("a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  if (link.matches("[data-testid=stHtml] a[href^='./']")) {
    // Streamlit draws whatever Back leads to, which is quicker than loading it all again.
    event.preventDefault();
    if (link.href !== location.href) addEntry(link.href);
    dispatchEvent(new PopStateEvent("popstate"));
  } else if (link.matches("[href^='#']")) {
    rememberPosition(); // The browser adds the entry, but restores only the window's position.
  } else if (link.matches("[data-testid*=NavLink], [data-testid=stTopNavDropdownLink]")) {
    startStep();
  }
}

function releaseIfScrolled() {
  const { scrollTop, scrollHeight } = scroller();
  if (left?.scrollHeight === scrollHeight && Math.abs(left.scrollTop - scrollTop) > 2) held = null;
}

function hold() {
  const drawn = document.querySelector("[data-visit]")?.dataset.visit;
  if (!drawn) return;
  if (drawn !== visit) {
    visit = drawn;
    held ??= "place";
    left = null;
  }
  if (held !== null) releaseIfScrolled();
  if (held === null) return;
  const place = [...document.querySelectorAll(`[data-arrival="${visit}"]`)].at(-1);
  if (held === "place" && place) place.scrollIntoView();
  else scroller().scrollTo({ top: held === "place" ? 0 : held });
  left = { scrollTop: scroller().scrollTop, scrollHeight: scroller().scrollHeight };
}

function onScroll(event) {
  if (event.target !== scroller()) return;
  releaseIfScrolled();
  clearTimeout(pause);
  pause = setTimeout(rememberPosition, 200);
}

keepHistory();
held = history.state?.top ?? null; // A reload keeps its position.
addEventListener("click", followLink, true);
addEventListener("scroll", onScroll, true);
addEventListener("popstate", (event) => {
  stepping = false;
  clearTimeout(pause);
  held = event.state?.top ?? null;
  left = null;
});
for (const kind of ["wheel", "touchmove", "pointerdown", "keydown"]) {
  const release = (event) => event.isTrusted && (held = null); // refresh.js presses a key too.
  addEventListener(kind, release, { capture: true, passive: true });
}
const sizes = new ResizeObserver(hold);
let content = null;
new MutationObserver(() => {
  if (!content?.isConnected) {
    content = document.querySelector("[data-testid=stMainBlockContainer]");
    if (content) sizes.observe(content);
  }
  hold();
}).observe(document.body, { subtree: true, childList: true });
