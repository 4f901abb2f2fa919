"""Whatever a stage observed is stored and opened with no change."""

import codecs

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from harness.errors import UsageError
from harness.evidence.codec import decode_cell, encode_record
from harness.evidence.store import EvidenceStore
from harness.model.records import Evidence, Run, Sample
from harness.model.sums import pack_sums

KEY = "case/h100/cuda-13.0"
AWKWARD = [
    "\ufeff",
    "\r",
    "\n",
    "\0",
    "\x85",
    "\u2028",
    "\\",
    '"',
    "[\n 1,\n 2\n]",
    "<<<<<<< ",
    "--- stderr ---",
    " ",
    "é",
]
TEXT = st.text(max_size=8) | st.lists(st.sampled_from(AWKWARD), max_size=3).map("".join)


def values_of(kind):
    """From the types themselves, so that a new field is covered as soon as it exists."""
    match kind:
        case msgspec.inspect.StructType(cls=cls, fields=fields):
            return st.builds(cls, **{field.name: values_of(field.type) for field in fields})
        case msgspec.inspect.UnionType(types=types):
            return st.one_of(*map(values_of, types))
        case msgspec.inspect.LiteralType(values=values):
            return st.sampled_from(values)
        case msgspec.inspect.ListType(item_type=item):
            return st.lists(values_of(item), max_size=2)
        case msgspec.inspect.DictType(value_type=value):
            return st.dictionaries(TEXT, values_of(value), max_size=2)
        case msgspec.inspect.BytesType():
            return st.lists(st.floats(allow_nan=False), max_size=3).map(pack_sums)
    return {
        msgspec.inspect.StrType: TEXT,
        msgspec.inspect.IntType: st.integers(-(2**63), 2**64 - 1),
        msgspec.inspect.FloatType: st.floats(allow_nan=False, allow_infinity=False) | st.integers(0, 2**53),
        msgspec.inspect.BoolType: st.booleans(),
        msgspec.inspect.NoneType: st.none(),
    }[type(kind)]


def whole(record):
    return not record.missing_part()


def observed(field):
    [kind] = (each for each in field.type.types if isinstance(each, msgspec.inspect.StructType))
    records = values_of(kind).map(lambda record: msgspec.structs.replace(record, fingerprint="f")).filter(whole)
    return records.map(lambda record: Evidence(**{field.name: record}))


STAGES = pytest.mark.parametrize(
    "stage", [pytest.param(observed(field), id=field.name) for field in msgspec.inspect.type_info(Evidence).fields]
)


def stored(evidence, folders):
    store = EvidenceStore(folders.mktemp("project"))
    with store.writing():
        store.update(KEY, evidence.records())
    return store


@STAGES
@settings(max_examples=25)
@given(data=st.data())
def test_a_stage_opens_as_it_was_stored_however_git_or_an_editor_saves_it(tmp_path_factory, stage, data):
    evidence = data.draw(stage)
    store = stored(evidence, tmp_path_factory)
    assert store.read(KEY) == evidence
    files = {path.name: path.read_bytes() for path in (store.folder / KEY).iterdir()}
    for save in (
        lambda content: content.replace(b"\n", b"\r\n"),
        lambda content: codecs.BOM_UTF8 + content.removesuffix(b"\n"),
        lambda content: content.decode().encode("utf-16"),
    ):
        assert decode_cell({name: save(content) for name, content in files.items()}, KEY) == evidence


@STAGES
@settings(max_examples=10)
@given(data=st.data())
def test_a_stage_that_is_cut_short_never_opens(stage, data):
    [(name, record)] = data.draw(stage).records().items()
    content = encode_record(record).rstrip()
    with pytest.raises(UsageError, match="damaged"):
        decode_cell({f"{name}.json": content[: data.draw(st.integers(0, len(content) - 1))]}, KEY)


@given(st.lists(TEXT, max_size=3), st.lists(TEXT, max_size=2))
@example(["\ufeff\ufeffa"], [])
def test_a_transcript_agrees_with_its_run_until_it_is_edited(tmp_path_factory, stdout, stderr):
    evidence = Evidence(run=Run(fingerprint="f", samples=[Sample(stdout=stdout, stderr=stderr)]))
    store = stored(evidence, tmp_path_factory)
    assert store.read(KEY) == evidence
    with (store.folder / KEY / "transcript.txt").open("a") as transcript:
        transcript.write("PASS\n")
    with pytest.raises(UsageError, match=r"transcript\.txt"):
        store.read(KEY)
