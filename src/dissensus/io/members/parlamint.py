"""Reader of ParlaMint's `listPerson` and `listOrg`: two files, or in older releases part of the corpus root file."""

from collections.abc import Sequence

import polars as pl

from dissensus.errors import InputError
from dissensus.io.columns import select_attributes
from dissensus.io.dates import parse_date_ranges
from dissensus.io.members.parlamint_governments import HEAD_ROLE, infer_governments
from dissensus.io.members.roster import Roster
from dissensus.io.source import InputFile
from dissensus.io.xml import TEI, XML_ID, Element, get_element_text, iter_elements
from dissensus.settings.readers import ReaderSettings

LIST_TAGS = (TEI + "listPerson", TEI + "listOrg")
CORPUS_TAG = TEI + "teiCorpus"

_RANK_BY_ROLE = {"parliamentaryGroup": 1, "politicalGroup": 1, "politicalParty": 0}
"""A parliamentary group takes precedence over a party."""
_OFFICE_ROLES = [HEAD_ROLE, "deputyHead", "minister", "deputyMinister"]
"""The roles in a government that count as `minister`."""
_LINK_SCHEMA = dict.fromkeys(["corpus", "key", "role", "organization", "from", "to"], pl.String)
"""An affiliation of the person `key`, or a relation with a null `key` and its name in `role`."""
_PERSON_SCHEMA = dict.fromkeys(["key", "sex", "birth_year"], pl.String)
_ORGANIZATION_SCHEMA = dict.fromkeys(["corpus", "organization", "kind", "party"], pl.String)


def read_member_lists(files: Sequence[InputFile], settings: ReaderSettings) -> Roster:
    """Return the roster of the persons in `files`, with their parties, their terms as ministers and the governments.

    It has their `sex` and `birth_year` if `settings` refer to them. Raises InputError if a file is malformed, or
    if `files` list persons but no organization.
    """
    names, organizations, tables, persons = {}, {}, [], []
    for file in files:
        rows = []
        for element in iter_elements(file, {TEI + "person", TEI + "org", TEI + "relation"}):
            if element.tag == TEI + "person":
                names[element.get(XML_ID)] = _get_person_name(element)
                rows += _get_affiliations(element)
                persons.append(_get_person_attributes(element))
            elif element.tag == TEI + "relation":
                rows += _get_relation_members(element)
            else:
                key = _get_corpus_id(element), f"#{element.get(XML_ID)}"
                organizations[key] = (*key, element.get("role"), _get_party_label(element))
        table = pl.DataFrame(rows, _LINK_SCHEMA, orient="row")
        tables.append(table.hstack(parse_date_ranges(table["from"], table["to"], file.name)))
    if names and not organizations:
        raise InputError(f"{files[0].name} needs the corpus's listOrg.xml, which defines the parties.")
    links = pl.concat(tables).join(
        pl.DataFrame(list(organizations.values()), _ORGANIZATION_SCHEMA, orient="row"),
        on=["corpus", "organization"],
    )
    offices = links.filter(pl.col("role").is_in(_OFFICE_ROLES), kind="government").drop("party")
    parties = links.with_columns(rank=pl.col("kind").replace_strict(_RANK_BY_ROLE, default=None))
    parties = parties.drop_nulls("rank")
    memberships = parties.drop_nulls("key").drop("role")
    relations = parties.filter(pl.col("key").is_null()).rename({"role": "name"})
    terms = [memberships, offices.with_columns(role=pl.lit("minister"))]
    if attributes := select_attributes(["sex", "birth_year"], settings, files[0].name):
        terms.append(pl.DataFrame(persons, _PERSON_SCHEMA, orient="row").select("key", **attributes))
    return Roster.from_tables(
        aliases=pl.DataFrame({"alias": list(names), "person": list(names), "name": list(names.values())}),
        published_terms=pl.concat(terms, how="diagonal"),
        governments=infer_governments(relations, offices, memberships),
    )


def _get_corpus_id(element: Element) -> str:
    """Return the corpus of `element`, such as `ParlaMint-ES`. Party ids are unique only within a corpus."""
    root_id = element.getroottree().getroot().get(XML_ID, "")
    return root_id.removesuffix("-listPerson").removesuffix("-listOrg").removesuffix(".ana")


def _get_person_name(person: Element) -> str | None:
    if (name := person.find(TEI + "persName")) is None:
        return None
    return " ".join(filter(None, map(get_element_text, name))) or get_element_text(name)


def _get_person_attributes(person: Element) -> tuple[str | None, ...]:
    """Return a row of `_PERSON_SCHEMA` for `person`."""
    sex, birth = person.find(TEI + "sex[@value]"), person.find(TEI + "birth[@when]")
    return (
        person.get(XML_ID),
        None if sex is None else sex.get("value"),
        None if birth is None else birth.get("when", "")[:4],
    )


def _get_party_label(organization: Element) -> str:
    """Return the abbreviation or initials of `organization`, or else its id without the prefix."""
    names = [*organization.iterfind(f"{TEI}orgName[@full='{form}']") for form in ("abb", "init")]
    return next(map(get_element_text, names), None) or organization.get(XML_ID, "").split(".", 1)[-1]


def _get_affiliations(person: Element) -> list[tuple[str | None, ...]]:
    return [
        (
            _get_corpus_id(person),
            person.get(XML_ID),
            element.get("role"),
            element.get("ref"),
            element.get("from"),
            element.get("to"),
        )
        for element in person.iter(TEI + "affiliation")
        if not element.get("role", "").startswith("candidate")
    ]


def _get_relation_members(relation: Element) -> list[tuple[str | None, ...]]:
    """Return a row of `_LINK_SCHEMA` for each party of `relation`, if it is a coalition or an opposition."""
    if (name := relation.get("name")) not in ("coalition", "opposition"):
        return []
    return [
        (_get_corpus_id(relation), None, name, reference, relation.get("from"), relation.get("to"))
        for reference in f"{relation.get('mutual', '')} {relation.get('active', '')}".split()
    ]
