// Every page works without this script. It adds search suggestions and a shortcut, and scrolls large diagrams into view.
function enableSuggestions(searchInput) {
  let debounceTimer;
  async function updateSuggestions() {
    const searchText = searchInput.value;
    if (searchText.trim().length < 2) return;
    const response = await fetch("/suggestions?" + new URLSearchParams({ q: searchText })).catch(() => null);
    const addresses = response?.ok ? await response.json() : [];
    if (searchText !== searchInput.value) return;
    searchInput.list.replaceChildren(...addresses.map((address) => new Option("", address)));
  }
  searchInput.addEventListener("input", () => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(updateSuggestions, 150);
  });
}

function enableSearchShortcut(searchInput) {
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && !event.target.matches("input, select")) {
      event.preventDefault();
      searchInput.select();
    }
  });
}

// Behind a proxy that terminates TLS and does not forward the scheme, only the browser knows the server's URL.
function correctServerUrls() {
  for (const command of document.querySelectorAll("pre.command")) {
    command.textContent = command.textContent.replace(`http://${location.host}`, location.origin);
  }
}

function scrollDiagramIntoView() {
  const expandedLink = document.querySelector("#opened > a");
  const focusBox = document.querySelector(".box.focus rect, .box.failed rect") ?? document.querySelector(".box rect");
  if (expandedLink && location.hash === "#opened") {
    // Wait for the browser's own scroll to the fragment, which leaves the box at the edge of the viewport.
    addEventListener("load", () => expandedLink.scrollIntoView({ block: "center", inline: "center" }));
  } else if (focusBox) {
    const frame = focusBox.closest(".frame");
    const boxBounds = focusBox.getBoundingClientRect();
    const frameBounds = frame.getBoundingClientRect();
    const left = boxBounds.right - frameBounds.left - frameBounds.width * 0.6;
    const top = boxBounds.top - frameBounds.top - frameBounds.height / 2;
    frame.scrollTo(left, top);
  }
}

const searchInput = document.querySelector("#q");
enableSuggestions(searchInput);
enableSearchShortcut(searchInput);
correctServerUrls();
scrollDiagramIntoView();
