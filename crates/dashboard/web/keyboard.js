// A grid is one stop for Tab, and the arrow keys move within it. What is pointed at is spelled out below.

import { all, on, show } from "./dom.js";

/** @type {Record<string, [number, number]>} */
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function listenForKeys() {
  on("keydown", "[data-grid]", (grid, event) => {
    const direction = DIRECTIONS[event.key];
    if (!direction || event.altKey || event.metaKey || !document.activeElement) return;
    event.preventDefault();
    nearest(document.activeElement, all("a[href]", grid), direction)?.focus();
    markTabStops();
  });
  on("keydown", "body", (_, event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    all("#search")[0].focus();
  });
  for (const type of /** @type {const} */ (["focusin", "mouseover"])) {
    on(type, "html", (_, { target }) => readOut(target));
  }
}

/** @param {EventTarget | null} target */
function readOut(target) {
  show(all("#readout")[0], target instanceof Element && target.matches(".cell") && target.getAttribute("aria-label"));
}

/** Call it after each update, which may have replaced the links. */
export function markTabStops() {
  for (const grid of all("[data-grid]")) {
    const [stop] = ["a:focus", "a[aria-current]", ".cell", "a[href]"].flatMap((it) => grid.querySelector(it) ?? []);
    all('[tabindex="0"]', grid).forEach((link) => (link.tabIndex = -1));
    stop?.setAttribute("tabindex", "0");
  }
  readOut(document.querySelector(".cell:hover") ?? document.activeElement);
}

/**
 * @param {Element} from
 * @param {HTMLElement[]} links
 * @param {[number, number]} direction
 */
function nearest(from, links, [dx, dy]) {
  const centre = (/** @type {Element} */ link) => {
    const box = (link.closest("td, th") ?? link).getBoundingClientRect();
    return { x: box.x + box.width / 2, y: box.y + box.height / 2 };
  };
  const origin = centre(from);
  const steps = links.map((link) => {
    const { x, y } = centre(link);
    const ahead = (x - origin.x) * dx + (y - origin.y) * dy;
    const aside = Math.abs((x - origin.x) * dy + (y - origin.y) * dx);
    return { link, ahead, cost: ahead + 100 * aside };
  });
  return steps.filter((step) => step.ahead > 2).sort((a, b) => a.cost - b.cost)[0]?.link;
}
