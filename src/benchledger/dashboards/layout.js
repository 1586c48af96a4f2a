// What layout.css cannot do alone.

function copyChoices() {
  // An input cannot wrap, so its box shows a copy of its text.
  for (const input of document.querySelectorAll("[data-testid=stSelectbox] input[role=combobox]")) {
    input.parentElement.dataset.choice = input.value;
  }
}

function closeMenu(event) {
  // On a phone the list of pages would stay open, and cover the page that was chosen.
  if (event.target.closest?.("[data-testid=stSidebarNavLink]")) {
    document.querySelector("[data-testid=stSidebarCollapseButton] button")?.click();
  }
}

new MutationObserver(copyChoices).observe(document.body, {
  subtree: true,
  childList: true,
  attributeFilter: ["value"],
});
addEventListener("click", closeMenu);
