// Conveniences only: every page works without this.
"use strict";

for (const button of document.querySelectorAll("[data-copies]")) {
  const source = document.getElementById(button.dataset.copies);
  button.hidden = false;
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
    } catch {
      // There is no clipboard over plain HTTP, except on loopback.
      getSelection().selectAllChildren(source);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}

for (const figure of document.querySelectorAll("[data-chooses]")) {
  const map = figure.querySelector("svg");
  const input = figure.closest("form").elements[figure.dataset.chooses];
  const box = document.createElementNS(map.namespaceURI, "rect");
  const within = (limit, value) => Math.max(-limit, Math.min(limit, Math.round(value)));
  const place = ({ clientX, clientY }) => {
    const point = new DOMPoint(clientX, clientY).matrixTransform(map.getScreenCTM().inverse());
    return { x: within(180, point.x), y: within(90, point.y) };
  };
  let from = null;
  figure.querySelector("figcaption").hidden = false;
  map.addEventListener("pointerdown", (event) => {
    from = place(event);
    map.setPointerCapture(event.pointerId);
  });
  map.addEventListener("lostpointercapture", () => (from = null));
  map.addEventListener("pointermove", (event) => {
    if (!from) return;
    const to = place(event);
    const [x, y] = [Math.min(from.x, to.x), Math.min(from.y, to.y)];
    const [width, height] = [Math.abs(to.x - from.x), Math.abs(to.y - from.y)];
    for (const [name, value] of Object.entries({ x, y, width, height })) box.setAttribute(name, value);
    map.querySelector(".sought").replaceChildren(box);
    input.value = [x, -y - height, x + width, -y].join(", ");
  });
}
