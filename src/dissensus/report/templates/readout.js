// Selection of the nearest value in a chart, by pointer, touch or keyboard.
const READOUT_OFFSET = 16;
const KEY_STEPS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity };
let readout = null; // {figure, mark, person, isPinned} of the value that is shown.

/** Return the SVG elements of the selectable marks of `figure`: the values first, then the annotations. */
function listMarks(figure) {
  const [values, annotations] = [".selectable_marks", "[class*=selectable_]:not(.selectable_marks)"].map((layer) => [
    ...figure.querySelectorAll(`.chart .role-mark${layer} > *`),
  ]);
  return [...values, ...annotations];
}

/** Return the index of the mark in `marks` that is nearest to the client coordinates `x` and `y`. */
function findNearestMark(marks, x, y) {
  const distances = marks.map((mark) => {
    const { left, right, top, bottom } = mark.getBoundingClientRect();
    // The distance to the edge selects a long bar. The distance to the centre separates overlapping points.
    const toEdge = Math.hypot(Math.max(left - x, 0, x - right), Math.max(top - y, 0, y - bottom));
    const toCentre = Math.hypot((left + right) / 2 - x, (top + bottom) / 2 - y);
    return mark.parentNode.matches(".mark-rect") ? toEdge + toCentre / 100 : toCentre;
  });
  return distances.reduce((nearest, distance, index) => (distance < distances[nearest] ? index : nearest), 0);
}

function clearReadout(figure = readout?.figure) {
  if (!figure || figure !== readout?.figure) return;
  figure.querySelector(".readout").replaceChildren();
  figure.querySelector(".ring").hidden = true;
  readout = null;
}

/** Show the values of `mark` in `figure`. A readout that `isPinned` does not follow the pointer. */
function showReadout(figure, mark, isPinned) {
  if (!mark || (readout?.mark === mark && readout.isPinned === isPinned)) return;
  clearReadout();
  const row = mark.__data__.datum;
  const columns = describeColumns(page.views[figure.id], readSelection(), figure.dataset.analysis);
  const lines = columns.filter(({ name }) => isPresent(row[name])).map(({ name, title, format }) => [title, format(row[name])]);
  const box = figure.querySelector(".readout");
  for (const [title, text] of lines) {
    const value = createElement("b", {}, text);
    if (title === "to") box.lastChild.append(" to ", value);
    else box.append(createElement("div", {}, title.endsWith(" from") ? `${title} ` : `${title}: `, value));
  }
  if (row.note) box.append(createElement("div", {}, row.note));
  if (row.full === false) box.append(createElement("div", {}, "Thin or unfinished"));
  const person = PERSON_COLUMNS.map((name) => row[name]).findLast((label) => people.has(label));
  if (person && isPinned) box.append(createPersonButton(person, "Open profile"));
  box.classList.toggle("pinned", isPinned);
  readout = { figure, mark, person, isPinned };
  positionReadout(figure, mark);
}

function positionReadout(figure, mark) {
  const [box, ring] = [".readout", ".ring"].map((selector) => figure.querySelector(selector));
  const [frame, target] = [box.parentElement, mark].map((element) => element.getBoundingClientRect());
  const x = (target.left + target.right) / 2 - frame.left;
  const y = (target.top + target.bottom) / 2 - frame.top;
  ring.hidden = false;
  ring.style.translate = `${x}px ${y}px`;
  const left = Math.max(0, Math.min(x - box.offsetWidth / 2, frame.width - box.offsetWidth));
  const above = y - READOUT_OFFSET - box.offsetHeight;
  const fitsAbove = above > -40 && frame.top + above > 70; // The menus can cover the top of the window.
  box.style.translate = `${Math.round(left)}px ${Math.round(fitsAbove ? above : y + READOUT_OFFSET)}px`;
}

for (const chart of document.querySelectorAll(".chart")) {
  const figure = chart.closest("figure");
  const selectNearest = ({ clientX, clientY }, isPinned) => {
    const marks = listMarks(figure);
    showReadout(figure, marks[findNearestMark(marks, clientX, clientY)], isPinned);
  };
  chart.addEventListener("pointermove", (event) => {
    if (event.pointerType === "mouse" && !(readout?.figure === figure && readout.isPinned)) selectNearest(event, false);
  });
  chart.addEventListener("click", (event) => selectNearest(event, true));
  chart.parentElement.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && clearReadout(figure));
  chart.addEventListener("keydown", (event) => {
    const current = readout?.figure === figure ? readout : null;
    if (event.key === "Enter" && current?.person) {
      event.preventDefault();
      openProfile(current.person);
    }
    if (!(event.key in KEY_STEPS) || event.altKey || event.metaKey || event.ctrlKey) return;
    event.preventDefault();
    const marks = listMarks(figure);
    const mark = marks[Math.max(0, Math.min(marks.indexOf(current?.mark) + KEY_STEPS[event.key], marks.length - 1))];
    showReadout(figure, mark, true);
    figure.querySelector(".readout").scrollIntoView({ block: "nearest" });
  });
}
for (const type of ["focusin", "click"]) {
  document.addEventListener(type, ({ target }) => readout?.figure.querySelector(".frame").contains(target) || clearReadout());
}
document.addEventListener("keydown", ({ key }) => key === "Escape" && clearReadout());
