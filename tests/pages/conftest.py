import pytest


@pytest.fixture
def lesson(project):
    project.write(
        "harness.toml",
        """
        toolkits = ["12.6", "13.0"]
        targets = ["t4", "h100"]

        [case.sum]
        sources = ["sum.cu"]
        profile.metrics = ["dram__bytes_read.sum"]
        values = { slow = "slow", fast = "fast", total = "total" }

        [case.sum.claims]
        "it pays" = "slow / fast > 2"
        "it is lean" = 'resource("fold", "registers") < 5'
        "it reads little" = 'metric("add", "dram__bytes_read.sum") < 3 * MB'
        "an H100 is quick" = { check = "fast < 1 * us", targets = ["h100"] }
        """,
    )
    project.write("sum.cu", "// snippet: main\nint main() { return 0; }\n// end snippet\n")
    return project
