// Shows frames that the library has computed. Every number arrives as text or as a pixel.
(() => {
  const figure = document.currentScript.closest(".slider");
  const one = (selector) => figure.querySelector(selector);
  const all = (selector) => [...figure.querySelectorAll(selector)];
  const runs = JSON.parse(one("script[type='application/json']").textContent);
  const [choice, slider, button] = ["select", "input", "button"].map(one);
  let timer = null;

  function show(index) {
    const frame = runs[choice.selectedIndex][index];
    slider.value = index;
    slider.setAttribute("aria-valuetext", `step ${frame.step}, cost ${frame.cost}`);
    one(".boundary").setAttribute("d", frame.boundary);
    all(".region").forEach((region, k) => region.setAttribute("d", frame.regions[k]));
    all("[data-shows]").forEach((field) => (field.textContent = frame[field.dataset.shows]));
    const dot = one(".run:not([hidden]) circle");
    dot.setAttribute("cx", frame.dot[0]);
    dot.setAttribute("cy", frame.dot[1]);
  }

  function choose() {
    pause();
    all(".run").forEach((run, i) => (run.hidden = i !== choice.selectedIndex));
    slider.max = runs[choice.selectedIndex].length - 1;
    show(slider.max);
  }

  const atEnd = () => slider.value === slider.max;

  function play() {
    if (atEnd()) show(0);
    button.textContent = "Pause";
    timer = setInterval(advance, slider.max < 15 ? 600 : 150);
  }

  function advance() {
    if (!atEnd()) show(slider.valueAsNumber + 1);
    if (atEnd()) pause();
  }

  function pause() {
    clearInterval(timer);
    timer = null;
    button.textContent = "Play";
  }

  choice.addEventListener("change", choose);
  button.addEventListener("click", () => (timer === null ? play() : pause()));
  slider.addEventListener("input", () => {
    pause();
    show(slider.value);
  });
  choose();
})();
