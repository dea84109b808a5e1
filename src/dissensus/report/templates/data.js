// The page's data. User text is only ever inserted as a text node, an attribute value or a Vega datum.
const compressed = Uint8Array.from(atob(document.getElementById("page").textContent), (byte) => byte.charCodeAt(0));
const page = await new Response(new Blob([compressed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();

/** Return the rows of the columnar `table` that satisfy `filters`, a list of [column, allowed values]. */
function decodeRows({ length, columns }, filters = []) {
  const getCell = ({ texts, values }, index) => (texts ? (texts[values[index]] ?? null) : values[index]);
  const applicable = filters.filter(([name]) => name in columns);
  const entries = Object.entries(columns);
  const rows = [];
  for (let index = 0; index < length; index++) {
    if (applicable.every(([name, allowed]) => allowed.includes(getCell(columns[name], index)))) {
      rows.push(Object.fromEntries(entries.map(([name, column]) => [name, getCell(column, index)])));
    }
  }
  return rows;
}

/** Return an element `tag` with `properties` and `children`, where strings become text nodes. */
function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Let the browser save `content` as the file `name` with the media type `type`. */
function saveFile(name, type, content) {
  createElement("a", { href: URL.createObjectURL(new Blob([content], { type })), download: name }).click();
}

const formatList = (items) => new Intl.ListFormat("en-GB").format(items);
const people = new Map(decodeRows(page.people).map((person) => [person.person, person]));
const renderedKeys = new Map(); // Element -> the inputs from which it was last rendered.
