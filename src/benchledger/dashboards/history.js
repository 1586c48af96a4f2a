// The browser's side of history.py: one entry for each step, and the scroll position on arrival.

const push = History.prototype.pushState.bind(history);
const replace = History.prototype.replaceState.bind(history);
const scroller = () => document.querySelector("[data-testid=stMain]");

let stepping = false;
// Until the visitor takes over, the view is held at a number of pixels or at the link's place,
// because charts and tables above it gain their height one by one. Without a mark, that is the top.
let held = null;
let visit = null;
let left = null;
let pause;

function keepHistory(signal) {
  const write = (usual) => (_state, _title, url) => {
    if (new URL(url, location).searchParams.has(signal)) {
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
  } else if (link.matches("[data-testid*=NavLink], [data-testid=stTopNavDropdownLink]")) {
    startStep();
  }
}

function releaseIfScrolled() {
  const { scrollTop, scrollHeight } = scroller();
  if (left?.scrollHeight === scrollHeight && Math.abs(left.scrollTop - scrollTop) > 2) held = null;
}

function hold() {
  releaseIfScrolled();
  if (held === null) return;
  const place = [...document.querySelectorAll(`[data-arrival="${visit}"]`)].at(-1);
  if (held === "place" && place) place.scrollIntoView();
  else scroller().scrollTo({ top: held === "place" ? 0 : held });
  left = { scrollTop: scroller().scrollTop, scrollHeight: scroller().scrollHeight };
}

function install(signal) {
  keepHistory(signal);
  held = history.state?.top ?? null; // A reload keeps its position.
  replace({ top: held ?? 0 }, "");
  addEventListener("click", followLink, true);
  addEventListener("popstate", (event) => {
    stepping = false;
    clearTimeout(pause);
    held = event.state?.top ?? null;
    left = null;
  });
  scroller().addEventListener("scroll", () => {
    releaseIfScrolled();
    clearTimeout(pause);
    pause = setTimeout(rememberPosition, 200);
  });
  for (const kind of ["wheel", "touchmove", "pointerdown", "keydown"]) {
    addEventListener(kind, () => (held = null), { capture: true, passive: true });
  }
  const content = document.querySelector("[data-testid=stMainBlockContainer]");
  new ResizeObserver(hold).observe(content);
  new MutationObserver(hold).observe(content, { subtree: true, childList: true });
}

export default function ({ data, setTriggerValue }) {
  if (!Object.hasOwn(history, "pushState")) install(data.signal);
  if (data.visit !== visit) {
    visit = data.visit;
    held ??= "place";
    left = null;
    hold();
  }
  if (!data.ready) setTriggerValue("loaded", true);
}
