"""One small valid input per parser, as the seeds of the fuzzer."""

import gzip
import io
import json
import struct
import tarfile
import tempfile
import zipfile
from pathlib import Path

import polars as pl
import pyreadstat

type Files = dict[str, bytes]

SINGLE_FILE_PARSERS = {"delimited", "json-lines", "archives", "matrix", "r-data"}
"""The parsers for which each seed file is a separate input."""

_TEI = 'xmlns="http://www.tei-c.org/ns/1.0"'
_SPEECHES = pl.DataFrame(
    {
        "date": ["2020-01-31", "2020-02-03", "2020-02-04"],
        "speaker": ["Member A", "Mémber B", None],
        "party": ["red", "NA", "blue"],
        "text": ['She said "no",\ntwice.', "Two", "Three"],
    }
)


def serialize_r_object(value, **attributes):
    """Return `value` in R's XDR format, with `attributes`.

    `value` is a list of strings or of numbers for a vector, or a dict of serialized objects for a named list.
    """
    if isinstance(value, dict):
        type_code, items, attributes = (
            19,
            value.values(),
            {"names": serialize_r_object(list(value)), **attributes},
        )
    elif isinstance(value[0], bytes):
        type_code, items = 19, value
    elif isinstance(value[0], str):
        type_code, items = 16, map(_serialize_r_string, value)
    elif all(isinstance(number, int) for number in value):
        type_code, items = 13, (struct.pack(">i", number) for number in value)
    else:
        type_code, items = 14, (struct.pack(">d", number) for number in value)
    content = struct.pack(">ii", type_code | 0x200 * bool(attributes), len(value)) + b"".join(items)
    for name, attribute in attributes.items():
        content += struct.pack(">ii", 0x402, 1) + _serialize_r_string(name.removesuffix("_")) + attribute
    return content + struct.pack(">i", 254) * bool(attributes)


def _serialize_r_string(text):
    return struct.pack(">ii", 0x8009, len(text.encode())) + text.encode()


def build_rollcall_rds(**fields):
    """Return an RDS file of a pscl `rollcall` with 2 voters and 3 roll calls. `fields` replace its components."""
    serialize = serialize_r_object
    names = serialize([serialize(["A", "B"]), serialize(["V1", "V2", "V3"])])
    data_frame, date = serialize(["data.frame"]), serialize(["Date"])
    codes = {"yea": [1], "nay": [0], "notInLegis": [9], "missing": [float("nan")]}
    defaults = {
        "votes": serialize([1, 0, 0, 9, float("nan"), 1], dim=serialize([2, 3]), dimnames=names),
        "codes": serialize({name: serialize(values) for name, values in codes.items()}),
        "legis.data": serialize({"party": serialize(["red", "blue"])}, class_=data_frame),
        "vote.data": serialize({"date": serialize([0, 1, 2], class_=date)}, class_=data_frame),
    }
    return (
        b"X\n"
        + struct.pack(">iii", 2, 0x40000, 0x20300)
        + serialize(defaults | fields, class_=serialize(["rollcall"]))
    )


def _write_to_bytes(write):
    with tempfile.TemporaryDirectory() as directory:
        write(path := str(Path(directory, "file")))
        return Path(path).read_bytes()


def _build_archives(content: bytes) -> Files:
    zip_content, tar_content = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(zip_content, "w") as archive:
        archive.writestr(zipfile.ZipInfo("a.csv"), content, zipfile.ZIP_DEFLATED)
    with tarfile.open(fileobj=tar_content, mode="w") as archive:
        (member := tarfile.TarInfo("a.csv")).size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return {
        "a.zip": zip_content.getvalue(),
        "b.tar": tar_content.getvalue()[:2048],
        "c.csv.gz": gzip.compress(content, mtime=0),
    }


def _build_workbook() -> bytes:
    """Return `_SPEECHES` as an uncompressed workbook without its creation time."""
    source, content = io.BytesIO(), io.BytesIO()
    _SPEECHES.write_excel(source)
    with zipfile.ZipFile(source) as compressed, zipfile.ZipFile(content, "w") as archive:
        for name in compressed.namelist():
            if not name.startswith(("docProps", "xl/theme")):
                archive.writestr(zipfile.ZipInfo(name), compressed.read(name))
    return content.getvalue()


def _build_data_frame_rdata() -> bytes:
    """Return an RData file of one data frame of votes, with a factor, a date and a time."""
    serialize = serialize_r_object
    columns = {
        "division": serialize([1.0, 2.0]),
        "member": serialize(["C", "Dé"]),
        "vote": serialize([1, 2], levels=serialize(["yes", "no"]), class_=serialize(["factor"])),
        "date": serialize([18e3, 19e3], class_=serialize(["Date"])),
        "timestamp": serialize([1e9, 2e9], class_=serialize(["POSIXct"]), tzone=serialize(["CET"])),
    }
    return (
        b"RDX2\nX\n"
        + struct.pack(">iiiii", 2, 0x40000, 0x20300, 0x402, 1)
        + _serialize_r_string("votes")
        + serialize(columns, class_=serialize(["data.frame"]))
        + struct.pack(">i", 254)
    )


def _encode_files(files: dict[str, str]) -> Files:
    return {name: text.encode() for name, text in files.items()}


def build_speech_seeds() -> dict[str, Files]:
    """Return the files of one speech input for each parser, by the parser's name."""
    membership = {"id": "m/1", "person_id": "p/1", "on_behalf_of_id": "red", "start_date": "2000"}
    people = {
        "memberships": [membership],
        "organizations": [],
        "persons": [{"id": "p/1"}, {"id": "p/2", "redirect": "p/1"}],
    }
    text_seeds = {
        "delimited": {
            "a.csv": _SPEECHES.write_csv(),
            "b.tsv": _SPEECHES.write_csv(separator="\t"),
            "c.csv": "sep=;\r\nTitle;;;\r\n\r\n" + _SPEECHES.write_csv(separator=";", line_terminator="\r\n"),
            "d.csv": '"date", "party", "text"\n"1", "31/01/2020", NA, "One"\n"2", "03/02/2020", "red", "Two"\n',
        },
        "json-lines": {
            "a.jsonl": _SPEECHES.write_ndjson(),
            "b.jsonl": '{"id": 1.10, "Session": 5, "party": NaN, "text": ["One", "\\u00e9"], "role": {"a": true}}\n',
        },
        "member-table": {
            "a.csv": _SPEECHES.drop("party").write_csv(),
            "members.csv": "speaker,party,role,from,to\nMember A,red,,1997,2020-04\nMémber B,,chair,13/02/2002,\n",
        },
        "parlparse": {
            "debates2010-06-01a.xml": '<publicwhip latest="yes"><major-heading>Trade</major-heading><speech id='
            '"uk.org.publicwhip/debate/2010-06-01a.1.1" speakerid="m/1"><p>A <i>word</i>.</p></speech></publicwhip>',
            "people.json": json.dumps(people),
        },
        "politicalmashup": {
            "a.xml": '<root xmlns:pm="http://www.politicalmashup.nl" xmlns:dc="http://purl.org/dc/elements/1.1/">'
            '<dc:identifier>uk.proc</dc:identifier><dc:date>1955-02-01</dc:date><pm:house pm:house="commons"/>'
            '<pm:topic pm:title="Trade"><pm:speech pm:party="red"><pm:p>One</pm:p></pm:speech></pm:topic></root>'
        },
        "parlamint-tei": {
            "ParlaMint-XX_a.xml": f'<TEI {_TEI} xml:id="ParlaMint-XX_a"><teiHeader><meeting n="5" ana="#parla.term"/>'
            '<setting><date when="2020-03-04"/></setting></teiHeader><head>Item</head>'
            '<u xml:id="u1" who="#A" ana="#regular"><seg>One<note>Noise</note></seg></u></TEI>',
            "ParlaMint-XX-listPerson.xml": f'<listPerson {_TEI}><person xml:id="A"><persName>A</persName>'
            '<affiliation role="member" ref="#red" from="2019" to="2021-03"/></person></listPerson>',
            "ParlaMint-XX-listOrg.xml": f'<listOrg {_TEI}><org xml:id="red" role="politicalParty"/></listOrg>',
        },
        "parlamint-text": {
            "ParlaMint-XX_a.txt": "u1\tOne [[Noise]]\nu2\tTwo\n",
            "ParlaMint-XX_a-meta.tsv": "ID\tDate\tBody\tSpeaker_role\tSpeaker_party\n"
            "u1\t2020-03-04\tLower house\tRegular\tred;blue\nu2\t2020-03-04\tLower house\tChairperson\t-\n",
        },
        "germaparl": {
            "a.xml": "<TEI><teiHeader><legislativePeriod>9</legislativePeriod><sessionNo>1</sessionNo><publicationStmt>"
            '<date>1981-03-04</date></publicationStmt></teiHeader><div desc="Item"><sp name="A" party="Grüne" '
            'role="mp"><speaker>A:</speaker><p>Eins</p><stage>Beifall</stage></sp></div></TEI>'
        },
        "hein": {
            "speeches_097.txt": "speech_id|speech\n970000001|One | two\n",
            "descr_097.txt": "speech_id|chamber|date|speaker\n970000001|H|19810105|Mr. A\n",
            "097_SpeakerMap.txt": "speakerid|speech_id|lastname|firstname|party\n1|970000001|A|MEMBER|D\n",
        },
    }
    return {name: _encode_files(files) for name, files in text_seeds.items()} | {
        "archives": _build_archives(_SPEECHES.write_csv().encode()),
        "parquet": {"a.parquet": _write_to_bytes(_SPEECHES.write_parquet)},
        "feather": {"a.feather": _write_to_bytes(_SPEECHES.write_ipc)},
        "workbook": {"a.xlsx": _build_workbook()},
        "stata": {"a.dta": _write_to_bytes(lambda path: pyreadstat.write_dta(_SPEECHES, path))},
        "spss": {"a.sav": _write_to_bytes(lambda path: pyreadstat.write_sav(_SPEECHES, path))},
    }


def build_vote_seeds() -> dict[str, Files]:
    """Return the files of one vote input for each parser, by the parser's name."""
    text_seeds = {
        "long-table": {
            "a.csv": "division,member_id,vote\n1,7,yes\n1,8,no\n2,7,abstain\n2,8,\n3,7,no\n3,8,no\n",
            "divisions.csv": "id,date,title,session\n1,2020-01-31,One,1\n2,2020-02-03,Two,1\n",
            "members.csv": "id,first_name,last_name,party\n7,Member,A,red\n8,Member,B,blue\n",
        },
        "matrix": {
            "a.csv": "id,name,party,V1,V2,V3\n91,A,red,yes,no,\n92,A,blue,no,no,yes\n93,C,red,no,yes,no\n",
            "b.csv": '"","date","D","E","result"\n"R1","2020-01-31","yes",NA,"yes"\n"R2","2020-02-03","no","no","no"\n',
        },
        "voteview": {
            "S005_votes.csv": "congress,chamber,rollnumber,icpsr,cast_code\n5,Senate,1,10,1\n5,Senate,1,11,6\n",
            "S005_rollcalls.csv": "congress,chamber,rollnumber,date,vote_desc\n5,Senate,1,1797-05-19,One\n",
            "S005_members.csv": "congress,chamber,icpsr,party_code,bioname\n5,Senate,10,100,A\n",
        },
        "ord": {
            "a.ord": "1129000141 0NORTH   10001MEMBER A   169\n1129000242 0SOUTH   20001MEMBER B   610\n"
        },
        "united-nations": {
            "a.csv": "rcid,ccode,vote,country\n3,20,1,CAN\n3,2,8,USA\n",
            "roll_calls.csv": "rcid,session,date,descr\n3,1,1/2/1946,One\n",
        },
        "public-whip": {
            "a.dat": "rowid\tdate\tvoteno\tBill\tmpid1\tmpid2\t\n9\t2010-06-07\t1\tOne\t2\t4\t\n",
            "a.txt": "mpid\tfirstname\tsurname\tparty\n1\tMember\tA\tred\n",
        },
        "divisions": {
            "debates2010-06-01b.xml": '<publicwhip latest="yes"><major-heading>Trade</major-heading><division id='
            '"uk.org.publicwhip/debate/2010-06-01b.1.2" divdate="2010-06-01" divnumber="3"><divisioncount ayes="1" '
            'noes="1"/><mplist vote="aye"><mpname id="uk.org.publicwhip/member/1" vote="aye">A</mpname></mplist>'
            '<mplist vote="no"><mpname person_id="uk.org.publicwhip/person/2" vote="no" teller="yes">B</mpname>'
            "</mplist></division></publicwhip>"
        },
        "scdb": {
            "a.csv": "caseId,voteId,dateDecision,term,justiceName,vote\n"
            "2001-001,2001-001-01-01-01-01,11/13/2001,2001,A,1\n2001-001,2001-001-01-01-01-02,11/13/2001,2001,B,2\n"
        },
        "howtheyvote": {
            "member_votes.csv": "vote_id,member_id,position,country_code,group_code\n"
            "1,7,FOR,DEU,A\n1,8,AGAINST,FRA,B\n",
            "votes.csv": "id,timestamp,display_title\n1,2022-03-10 12:05:00,One\n",
            "groups.csv": "code,label\nA,Group A\n",
        },
    }
    return {name: _encode_files(files) for name, files in text_seeds.items()} | {
        "r-data": {"a.rds": build_rollcall_rds(), "b.rda": _build_data_frame_rdata()}
    }
