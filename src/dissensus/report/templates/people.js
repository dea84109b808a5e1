// The search for a speaker or voter, and the profile of the selected one.
const TITLES = new Set("the of lord lady baroness baron earl viscount sir dame mr mrs ms miss dr hon rt senator".split(" "));
const UNACCENTED_LETTERS = { ß: "ss", ø: "o", ł: "l", đ: "d", ð: "d", þ: "th", æ: "ae", œ: "oe", ı: "i", ς: "σ" };
const FACT_TITLES = {
  party: "Party",
  names: "Also listed as",
  vote_periods: "Voted in",
  n_votes: "Votes cast",
  blocs: "Bloc",
  shifts: "Significant shifts",
  classification: "Votes classified correctly",
  speech_periods: "Spoke in",
  n_speeches: "Speeches",
  speech_note: "Speech",
};
const queryInput = document.getElementById("query");
const voterInput = document.querySelector("#add-voter input");

/** Return the words of `text` in lower case, without accents, apostrophes and punctuation. */
function splitWords(text) {
  const letters = text.replace(/['’‘ʼʻ`´]/g, "").normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f]/g, "");
  return letters.replace(/[ßøłđðþæœıς]/g, (letter) => UNACCENTED_LETTERS[letter]).match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
}

/** Return how well `person` matches all of `queryWords`: 3 for whole words, 2 for prefixes, 1 for parts, or 0. */
function scoreMatch(person, queryWords) {
  if (!person.words) {
    const text = `${person.person} ${person.aliases} ${person.party ?? ""}`.normalize().toLowerCase();
    const transliterated = text.replace(/[äöü]/g, (letter) => `${letter}e`); // Müller is also written Mueller.
    person.words = splitWords(`${text} ${transliterated}`);
    person.letters = person.words.join("");
  }
  const scoreWord = (query) =>
    person.words.includes(query) ? 3 : person.words.some((word) => word.startsWith(query)) ? 2 : +person.letters.includes(query);
  return Math.min(...queryWords.map(scoreWord));
}

/** Return the people who match `query`, the best first. Titles are ignored if no one matches with them. */
function searchPeople(query) {
  const words = splitWords(query);
  for (const queryWords of [words, words.filter((word) => !TITLES.has(word))]) {
    if (!queryWords.length) continue;
    const scored = [...people.values()].map((person) => [person, scoreMatch(person, queryWords)]);
    const matches = scored.filter(([, score]) => score > 0);
    if (matches.length) return matches;
  }
  return [];
}

/** Return why `person` has no speeches for the pair in `selection` in any period, or null if that is not so. */
function explainMissingSpeech(person, selection) {
  if (!page.views.members) return null;
  const measured = formatList(page.measuredParties);
  if (person.speaker_id) {
    const isInPair = getPair(selection).parties.some((party) => person.speech_parties.split("\n").includes(party));
    return isInPair ? null : `Outside the selected pair (${selection.pair[0]})`;
  }
  return person.is_joined
    ? `Outside the ${page.groups.plural} whose speeches were measured (${measured})`
    : `No measured speeches are joined to this voter. Speeches were measured only for ${measured}`;
}

/** Return the row of `person` for the search results, from its `speech` and `position` in the selected periods. */
function buildMatchRow(person, speech, position, selection) {
  const notes = [];
  if (!speech && page.views.members) {
    notes.push(explainMissingSpeech(person, selection) ?? `No speech in this period (spoke in ${person.speech_periods})`);
  }
  if (!position && person.vote_periods) notes.push(`No vote in this period (voted in ${person.vote_periods})`);
  return {
    person: person.person,
    party: speech?.party ?? person.party,
    n_speeches: speech?.n_speeches,
    probability: speech?.probability,
    position: position?.value,
    bloc: position?.bloc,
    description: notes.join(". ") || null,
    isInPeriod: Boolean(speech || position),
  };
}

/** Render the search results. Without a query, they are everyone in the periods of `selection`. */
function renderMatches(selection, query) {
  const { members, positions } = page.views;
  const speechRows = members ? selectRows(members, selection).sort((a, b) => a.n_speeches - b.n_speeches) : [];
  const positionRows = positions ? decodeRows(page.tables[positions.tables.rows], [["period", selection.vote_period]]) : [];
  const speechByPerson = new Map(speechRows.map((row) => [row.member, row]));
  const positionByPerson = new Map(positionRows.map((row) => [row.voter, row]));
  const hasQuery = query.trim() !== "";
  const everyone = [...people.values()].filter(({ person }) => speechByPerson.has(person) || positionByPerson.has(person));
  const rows = (hasQuery ? searchPeople(query) : everyone.map((person) => [person, 0]))
    .map(([person, score]) => ({ ...buildMatchRow(person, speechByPerson.get(person.person), positionByPerson.get(person.person), selection), score }))
    .sort((a, b) => b.score - a.score || b.isInPeriod - a.isInPeriod || (b.n_speeches ?? 0) - (a.n_speeches ?? 0));
  const createColumn = (name, title, digits) => ({
    name,
    title,
    isNumber: digits !== undefined,
    format: (value) => (digits === undefined ? value : value.toFixed(digits)),
  });
  const columns = [
    createColumn("person", "Name"),
    createColumn("party", page.groups.singular === "party" ? "Party" : "Group"),
    ...(members ? describeColumns(members, selection, "speeches").filter(({ isNumber }) => isNumber) : []),
    createColumn("position", "Position", 2),
    createColumn("bloc", "Bloc", 0),
    createColumn("description", "Note"),
  ];
  renderTable(document.getElementById("matches"), "Search results", columns, rows);
  const names = [members && "period", positions && "vote_period"].filter(Boolean);
  const periods = formatList(new Set(names.map((name) => getSelectedLabel(name, selection))));
  const inPeriodCount = rows.filter(({ isInPeriod }) => isInPeriod).length.toLocaleString("en");
  const outside = ` Speeches were measured only for ${formatList(page.measuredParties)}, so a speaker of another ${page.groups.singular} is not listed.`;
  document.getElementById("match-count").textContent = !hasQuery
    ? `${inPeriodCount} in ${periods}. Choose a name for the profile.`
    : (rows.length
        ? `${rows.length.toLocaleString("en")} found, ${inPeriodCount} of them in ${periods}. Choose a name for the profile.`
        : "No one matches.") + (members ? outside : "");
}

/** Render the search results if they are outdated. Doing so again would remove a button that is being pressed. */
function updateMatches(selection) {
  const key = JSON.stringify([queryInput.value, selection.pair, selection.period, selection.vote_period]);
  if (renderedKeys.get(queryInput) !== key) renderMatches(selection, queryInput.value);
  renderedKeys.set(queryInput, key);
}

/** Return the selected voters with `label` in the first empty slot, if it is a voter who is not yet selected. */
function addVoter(label) {
  const voters = [...readSelection().voter];
  if (people.get(label).voter && !voters.includes(label)) {
    voters[voters.includes("") ? voters.indexOf("") : voters.length] = label;
  }
  return voters;
}

/** Select the person `label`, add them to the selected voters, and move to their profile. */
function openProfile(label) {
  navigate({ person: [label], voter: addVoter(label), section: ["profile"] });
  showSection();
}

/** Render the facts of the person in `selection`. */
function renderProfile(selection) {
  const person = people.get(selection.person[0]);
  if (!person) return;
  const names = [...new Set(person.aliases.split("\n"))].filter((name) => !person.person.startsWith(name));
  const facts = { ...person, names: names.join("; ") || null, speech_note: explainMissingSpeech(person, selection) };
  const titles = { ...FACT_TITLES, party: person.speaker_id && page.groups.singular !== "party" ? "Group" : "Party" };
  const createFact = ([name, title]) =>
    createElement("div", {}, createElement("dt", {}, title), createElement("dd", {}, facts[name].toLocaleString("en")));
  document.getElementById("profile-name").textContent = person.person;
  document.getElementById("facts").replaceChildren(...Object.entries(titles).filter(([name]) => isPresent(facts[name])).map(createFact));
}

/** Render a button that removes each voter in `selection`. */
function renderSelectedVoters(selection) {
  const createRemoveButton = (label) => {
    const removeVoter = () => {
      navigate({ voter: selection.voter.map((other) => (other === label ? "" : other)) });
      (document.querySelector("#selected-voters button") ?? voterInput).focus({ preventScroll: true });
    };
    return createElement("button", { type: "button", ariaLabel: `Remove ${label}`, onclick: removeVoter }, `${label} ×`);
  };
  document.getElementById("selected-voters")?.replaceChildren(...selection.voter.filter(Boolean).map(createRemoveButton));
}

const fillVoterNames = () => voterInput.list.append(...[...people.values()].filter(({ voter }) => voter).map(({ person }) => new Option(person)));
voterInput?.addEventListener("focus", fillVoterNames, { once: true });
voterInput?.addEventListener("input", () => voterInput.setCustomValidity(""));
voterInput?.form.addEventListener("submit", (event) => {
  event.preventDefault();
  const matches = searchPeople(voterInput.value).filter(([person]) => person.voter);
  const bestScore = Math.max(...matches.map(([, score]) => score));
  const best = matches.filter(([, score]) => score === bestScore).map(([{ person }]) => person);
  const label = people.get(voterInput.value)?.voter ? voterInput.value : best.length === 1 && best[0];
  if (!label) {
    voterInput.setCustomValidity(best.length ? `${best.length} voters match, such as ${best.slice(0, 3).join("; ")}.` : "No voter matches.");
    return voterInput.reportValidity();
  }
  voterInput.value = "";
  navigate({ voter: addVoter(label), section: [voterInput.closest("section").id] });
});

queryInput?.addEventListener("input", () => {
  // Safari limits the rate of history updates, so the URL follows after a pause.
  updateMatches(readSelection());
  clearTimeout(queryInput.timer);
  queryInput.timer = setTimeout(storeQuery, 400);
});

/** Write the search field's text to the URL, if it differs. */
function storeQuery() {
  if (queryInput.value !== (readFragment().get("query") ?? "")) navigate({}, { replace: true });
}
