// Rows as text: cells, sortable tables and CSV.
const INITIAL_ROW_COUNT = 10;
const MAX_TEXT_LENGTH = 320;
const PERSON_COLUMNS = ["person", "member", "voter", "neighbour"];
const IDENTIFIER_COLUMNS = ["bloc", "dimension"];
const LONG_COLUMNS = ["excerpt", "description", "members", "lowest", "highest"];

/** Return the columns of `view` as {name, title, isNumber, format}, for `selection` and the periods of `analysis`. */
function describeColumns(view, selection, analysis) {
  const periodLabels = new Map(page.periodLabels[analysis]);
  const party = getPair(selection)?.parties[0];
  return Object.entries(view.columns).map(([name, title]) => {
    const column = page.tables[view.tables.rows].columns[name];
    const digits = column?.isInteger ? 0 : view.decimalCount;
    const options = { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative" };
    const format = (value) => {
      if (typeof value === "number") return value.toLocaleString("en", options);
      return (name.endsWith("period") && periodLabels.get(value)) || value;
    };
    return { name, title: title.replace("{party_a}", () => party), isNumber: Boolean(column && !column.texts), format };
  });
}

const isPresent = (value) => value !== null && value !== undefined;

function createPersonButton(label, text = label) {
  return createElement("button", { type: "button", className: "link", onclick: () => openProfile(label) }, text);
}

/** Return `text`, or an element that shows only its start until it is opened, if it is long. */
function collapseText(text) {
  const index = text.length > MAX_TEXT_LENGTH ? text.indexOf("; ", MAX_TEXT_LENGTH / 4) + 2 : 0;
  if (index < 2) return text;
  return createElement("details", {}, createElement("summary", {}, text.slice(0, index)), text.slice(index));
}

/** Fill `container` with a sortable table of `rows`. Beyond `maxRowCount` rows, a button shows them all. */
function renderTable(container, label, allColumns, rows, maxRowCount = INITIAL_ROW_COUNT) {
  const present = allColumns.filter(({ name }) => rows.some((row) => isPresent(row[name])));
  // Long text gets a line of its own under the row, which keeps the table readable on a phone.
  const longColumns = present.filter(({ name }) => LONG_COLUMNS.includes(name));
  const columns = present.filter((column) => !longColumns.includes(column));
  const classNames = columns.map(({ name, isNumber }) => (name === "date" ? name : isNumber && !IDENTIFIER_COLUMNS.includes(name) ? "number" : ""));
  const createRows = (row) => {
    const cells = columns.map(({ name, format }, index) => {
      const isPerson = PERSON_COLUMNS.includes(name) && people.has(row[name]);
      const content = isPerson ? createPersonButton(row[name]) : isPresent(row[name]) ? format(row[name]) : "";
      return createElement("td", { className: classNames[index] }, content);
    });
    const lines = longColumns
      .filter(({ name }) => isPresent(row[name]))
      .map(({ name, title }) => {
        const text = longColumns.length > 1 ? `${title}: ${row[name]}` : row[name];
        return [createElement("td", { colSpan: columns.length, className: "long" }, collapseText(text))];
      });
    return createElement("tbody", {}, ...[cells, ...lines].map((line) => createElement("tr", {}, ...line)));
  };
  let sortedRows = rows;
  const headers = columns.map(({ name, title, isNumber }, index) => {
    const sortRows = () => {
      const sign = header.ariaSort === "ascending" ? -1 : 1;
      for (const other of headers) other.ariaSort = null;
      header.ariaSort = sign > 0 ? "ascending" : "descending";
      const compare = isNumber ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
      sortedRows = rows.toSorted((a, b) => isPresent(b[name]) - isPresent(a[name]) || sign * compare(a[name], b[name]));
      fillTable();
    };
    const button = createElement("button", { type: "button", onclick: sortRows }, title);
    const header = createElement("th", { scope: "col", className: classNames[index] }, button);
    return header;
  });
  const head = createElement("thead", {}, createElement("tr", {}, ...headers));
  const table = createElement("table");
  const scroller = createElement("div", { className: "scroll", tabIndex: 0, role: "group", ariaLabel: label }, table);
  const showAll = () => {
    maxRowCount = Infinity;
    fillTable();
    scroller.focus({ preventScroll: true });
  };
  const more = createElement("button", { type: "button", className: "link more", onclick: showAll });
  more.textContent = `Show all ${rows.length.toLocaleString("en")} rows`;
  const fillTable = () => {
    for (const body of [...table.tBodies]) body.remove();
    for (const row of sortedRows.slice(0, maxRowCount)) table.append(createRows(row));
    more.hidden = rows.length <= maxRowCount;
    scroller.classList.toggle("tall", maxRowCount === Infinity);
  };
  table.append(head);
  fillTable();
  container.replaceChildren(...(rows.length ? [scroller, more] : []));
}

/** Return the rows of `view` for `selection` as CSV, with formulas escaped as `format_csv` does in Python. */
function formatCsv(view, selection) {
  const [formula, number] = [page.formulaPattern, page.numberPattern].map((pattern) => new RegExp(pattern));
  const formatCell = (value) => {
    if (typeof value !== "string") return value ?? "";
    const text = formula.test(value) && !number.test(value) ? `'${value}` : value;
    return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  const names = Object.keys(page.tables[view.tables.rows].columns).filter((name) => !page.layoutColumns.includes(name));
  const lines = [names, ...selectRows(view, selection).map((row) => names.map((name) => row[name]))];
  return lines.map((cells) => `${cells.map(formatCell).join(",")}\n`).join("");
}
