import pytest


@pytest.mark.parametrize(("runner", "place"), [("host", "host"), ("docker", "container")])
def test_every_start_is_logged_and_no_secret(project, request, runner, place):
    engine = request.getfixturevalue("docker_engine") if runner == "docker" else {}
    project.write("harness.toml", '[case.a]\ncommand = ["echo", "a b"]\ngpu = false\nsamples = 2\npass_env = ["KEY"]')
    outcome = project.run("record", "--debug", "--runner", runner, "--json", "-", env=engine | {"KEY": "hunter2"})
    assert outcome.cell["verdict"] == "new"
    assert outcome.stderr.count(f"debug: {place}: echo 'a b'  # in {project.root}\n") == 2
    assert "hunter2" not in outcome.text
    assert "debug:" not in project.run("verify", "--runner", runner, env=engine).text
