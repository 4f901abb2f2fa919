"""Projects with pages, and pages as a browser would get them."""

from html.parser import HTMLParser

from markdown_it import MarkdownIt

from harness.evidence.store import EvidenceStore
from harness.model.records import Build, GpuIdentity, Inspect, Kernel, Profile, Provenance, Run, Sample
from harness.model.verdicts import Stage
from harness.pages.refresh import revise_pages, write_pages
from harness.project.load import load_project
from harness.project.selection import Selection, plan
from harness.stages.inputs import build_inputs, data_files, fingerprint
from harness.stages.registry import stage_inputs

END = "<!-- end evidence -->"
COMPILE = "nvcc -O3 '-DNAME=a b' sum.cu -o sum"
KERNELS = [
    Kernel(name="add<1>(float *)", arch="sm_75", resources={"registers": 18, "shared": 4096, "stack": 0}),
    Kernel(name="fold(int *)", arch="sm_75", resources={"registers": 9, "shared": 0, "stack": 0}),
]


def region(request):
    return f"<!-- evidence: {request} -->\n{END}\n"


def refresh(project):
    loaded = load_project(project.root)
    return write_pages(loaded, revise_pages(loaded))


def shown(project, request, page="README.md"):
    """What a page with only this marker holds after a refresh, which a second one must leave alone."""
    path = project.write(page, region(request))
    refresh(project)
    assert refresh(project) == []
    return "\n".join(path.read_text(encoding="utf-8").split("\n")[2:-3])


def store(project, case, *, target="t4", toolkit="13.0", runs=(), profiled=(), driver="580.65", build=None, headers=()):
    """Evidence that fits the project's inputs, as a GPU that this machine lacks would have left it."""
    loaded = load_project(project.root)
    [cell] = plan(loaded, Selection([case], [toolkit], [target]))
    made = {"date": "2026-03-04", "compiler": f"nvcc V{toolkit}.88", "cuda": toolkit}
    gpu = GpuIdentity(product="Tesla T4", arch="sm_75", multiprocessors=40, uuid_hash="0")
    ran = Provenance(**made, gpu=gpu, driver=driver, commands=["./sum"])
    records = {Stage.BUILD: Build(provenance=Provenance(**made, commands=[COMPILE]), **(build or {}))}
    if not build:
        records[Stage.INSPECT] = Inspect(provenance=Provenance(**made), kernels=KERNELS)
    if runs:
        records[Stage.RUN] = Run(provenance=ran, samples=[Sample(stdout=list(lines)) for lines in runs])
    if profiled:
        records[Stage.PROFILE] = Profile(provenance=ran, kernels=list(profiled))
    sources = [f"{cell.case.folder}/{name}".removeprefix("./") for name in cell.case.sources]
    built = build_inputs(loaded.root, cell, [*sources, *headers])
    inputs = stage_inputs(loaded.root, cell, built, data_files(loaded.root, cell.case))
    for stage, record in records.items():
        record.inputs, record.fingerprint = inputs[stage], fingerprint(inputs[stage])
    evidence = EvidenceStore(loaded.root)
    with evidence.writing():
        evidence.update(cell.key, records)


class Rendered(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data
