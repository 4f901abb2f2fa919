from harness.judge.device_code import listing_diff
from harness.judge.explain import paired_numbers
from harness.model.metrics import ACHIEVED_OCCUPANCY, LOAD_CONFLICTS, LOAD_SECTORS
from harness.model.records import Evidence, Inspect, Kernel, KernelProfile, Metric, Profile
from harness.model.settings import CaseSettings
from harness.reports.views.device import code_diff, launches, resources


def profile(conflicts):
    def kernel(name, samples):
        metrics = {LOAD_SECTORS: Metric(samples=[64, 64]), LOAD_CONFLICTS: Metric(samples=samples), "n/a": Metric()}
        return KernelProfile(name=name, metrics=metrics)

    return Profile(kernels=[kernel("steady()", [0, 1]), kernel("tiled()", conflicts)])


def inspect(registers, *listing):
    kernel = Kernel(name="k()", arch="sm_90", resources={"registers": registers}, listing=list(listing))
    return Inspect(kernels=[kernel])


def test_what_moved_comes_first():
    before, now = (Evidence(profile=profile(samples)) for samples in ([10, 12], [90_000, 90_002]))
    tiled, steady = launches(now.profile, paired_numbers("metric", before, now, CaseSettings()))
    assert (tiled.title, tiled.moved, steady.moved) == ("tiled", 1, 0)
    conflicts, sectors, absent = tiled.readings
    assert (conflicts.label, conflicts.middle(conflicts.observed)) == ("shared-load bank conflicts", "90,001")
    assert sectors.number.is_fact
    assert (absent.plot, absent.middle(absent.observed)) == (None, "n/a")


def test_resources_and_listing_are_set_against_the_baseline():
    before, now = inspect(20, "FADD", "EXIT"), inspect(24, "FMUL", "EXIT")
    [kernel] = resources(before, now)
    assert (kernel.differs, kernel.counts["registers"]) == (True, (20, 24))
    rows = [(row.kind, row.pieces[0].text) for row in code_diff(listing_diff(before, now)) if row.kind != "gap"]
    assert rows == [("removed", "FADD"), ("added", "FMUL"), ("same", "EXIT")]


def test_a_shortened_listing_shows_both_sides():
    before, now = (inspect(20, *(f"{name} R{n}" for n in range(900))) for name in ("FADD", "FMUL"))
    kinds = [row.kind for row in code_diff(listing_diff(before, now))]
    assert 100 < kinds.count("removed") == kinds.count("added") < 300


def test_a_percentage_is_not_repeated_as_a_fraction():
    kernel = KernelProfile(name="k()", metrics={ACHIEVED_OCCUPANCY: Metric(samples=[50, 51], unit="%")})
    now = Evidence(profile=Profile(kernels=[kernel]))
    [launch] = launches(now.profile, paired_numbers("metric", Evidence(), now, CaseSettings()))
    assert [each.label for each in launch.readings] == ["achieved occupancy"]
