from harness.model.cell import Cell, Target
from harness.model.settings import Case, SlurmSettings
from harness.pipeline.job import Job
from harness.pipeline.remote.slurm import plan_batches

T4 = Target(name="t4", arch="sm_75", gpu="T4")
A100 = Target(name="a100", arch="sm_80", gpu="A100")
H100 = Target(name="h100", arch="sm_90", gpu="H100", slurm=SlurmSettings(partition="big", cells_per_job=2))


def job(name, target, required=False):
    return Job(cell=Cell(Case(name=name, gpu=target is not None), None, target), required=required)


def names(jobs):
    return "".join(each.cell.case.name for each in jobs)


def test_a_target_with_no_table_is_left_out_unless_it_was_named():
    jobs = [job("a", T4), job("b", H100), job("c", None), job("d", H100), job("e", A100, required=True)]
    batches, left_out = plan_batches(jobs, [T4, A100, H100])
    assert [(names(batch.jobs), batch.settings.partition) for batch in batches] == [
        ("bc", "big"),
        ("d", "big"),
        ("e", None),
    ]
    assert names(left_out) == "a"


def test_with_no_table_at_all_each_target_tries_the_defaults():
    batches, left_out = plan_batches([job("a", T4), job("b", A100)], [T4, A100])
    assert ([names(batch.jobs) for batch in batches], left_out) == (["a", "b"], [])
    assert not any(each.required for batch in batches for each in batch.jobs)
