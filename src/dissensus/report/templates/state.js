// The selection. The URL's fragment is its only store, so that Back, Forward and a shared link restore a view.
const readFragment = () => new URLSearchParams(location.hash.slice(1));
const getPair = (selection) => page.pairs.find(({ label }) => label === selection.pair?.[0]);

/** Return the options and the default of the menu `name`. The periods depend on the pair in `selection`. */
function getMenu(name, selection) {
  return name === "period" ? getPair(selection).periods : page.menus[name];
}

/** Return the selection in the URL: selector name -> values. A value that is not an option gives the default. */
function readSelection() {
  const fragment = readFragment();
  const selection = { ...page.defaults };
  for (const name of Object.keys(page.menus)) {
    const menu = getMenu(name, selection);
    const value = fragment.get(name);
    selection[name] = [menu.options.some(([option]) => option === value) ? value : menu.default];
  }
  if (people.has(fragment.get("person"))) selection.person = [fragment.get("person")];
  if (fragment.has("voter")) {
    // A removed voter leaves an empty slot, so that the others keep their colours.
    const isValid = (label, index, labels) => people.get(label)?.voter && labels.indexOf(label) === index;
    selection.voter = fragment.getAll("voter").map((...entry) => (isValid(...entry) ? entry[0] : ""));
  }
  return selection;
}

/** Write `changes` (name -> values) and the search text to the URL, in a new history entry unless `replace`. */
function navigate(changes, { replace = false } = {}) {
  const fragment = readFragment();
  const query = [document.getElementById("query")?.value].filter(Boolean);
  for (const [name, values] of Object.entries({ query, ...changes })) {
    fragment.delete(name);
    for (const value of values) fragment.append(name, value);
  }
  history[replace ? "replaceState" : "pushState"](null, "", `#${fragment}`);
  updatePage();
}

/** Return the Vega-Lite parameters for `selection`, as `Selectors.build_parameters` does in Python. */
function buildParameters(selection) {
  return {
    parties: getPair(selection)?.parties ?? [],
    voters: selection.voter.filter(Boolean),
    voter_slots: selection.voter.map((label, index) => label || `\n${index}`),
  };
}

/** Return the label of the selected option of `name`, with a period's years and flags. */
function getSelectedLabel(name, selection) {
  if (!(name in page.menus)) return formatList(selection[name].filter(Boolean));
  return getMenu(name, selection).options.find(([option]) => option === selection[name][0])[1];
}

/** Return the rows of the dataset `dataset` of `view` for `selection`. */
function selectRows(view, selection, dataset = "rows") {
  const filters = Object.entries(view.selectors).map(([name, column]) => [column, selection[name]]);
  return decodeRows(page.tables[view.tables[dataset]], filters);
}
