"""A planted secret reaches no file that any command writes, and masking it changes no verdict."""

import json
import lzma
import sys
from base64 import b64encode
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from harness.machine.runners.base import Completed
from harness.machine.secrets import SECRET_FILE, Secrets, saved_in
from harness.model.settings import Case
from harness.stages.trace.stage import scrubbed
from tests.repositories import commit

PASSED, SAVED = "madeup-4f1c9a7e20b6d835", "planted-77e0c3b19d5a2f64"
PROJECT = f"""
[defaults]
gpu = false
samples = 1
data = ["."]
pass_env = ["LOGIN"]

[case.prints]
command = ["{sys.executable}", "-S", "prints.py"]
outputs = ["small.txt", "large.txt", "binary"]

[case.traceback]
command = ["{sys.executable}", "-S", "fails.py"]

[case.setup]
command = ["true"]
setup = [["sh", "-c", "cat .env; echo $LOGIN; false"]]
"""
PRINTS = """
import os
said = f"login {os.environ['LOGIN']}\\nsum 42\\n"
print(said, end="")
for name, text in ("small.txt", said), ("large.txt", said + "filler\\n" * 40000), ("binary", "\\0" + said):
    with open(name, "w") as file:
        file.write(text)
"""
FAILS = """
import os, subprocess
saved = open(".env").read() if os.path.exists(".env") else ""
subprocess.run(["false", "x" * 110, os.environ["LOGIN"], saved], check=True)
"""
BUILDS = """
toolkits = ["13.0"]
targets = ["h100"]

[defaults]
gpu = false
pass_env = ["LOGIN"]

[case.make]
build = { system = "make", target = "fetched", program = "fetched" }
"""
REPORTS = ("--json", "r.json", "--junit", "r.xml", "--markdown", "r.md", "--html", "r.html")


def plant(project, settings):
    project.write("harness.toml", settings)
    project.write("prints.py", PRINTS)
    project.write("fails.py", FAILS)
    project.write("Makefile", "include .env\nfetched:\n\techo fetch $(API_KEY) $(LOGIN); false\n")
    project.write(".gitignore", ".env\n*.npy\n")
    project.write(".env", f"API_KEY={SAVED}\nLOGIN={PASSED}\n")
    commit(project.root)


def contents(path):
    return lzma.decompress(path.read_bytes()) if path.suffix == ".bundle" else path.read_bytes()


def leaks(folder):
    """Half of a secret counts, since long lines are cut."""
    files = (path for path in folder.rglob("*") if path.is_file() and path != folder / "my project/.env")
    return [path for path in files if any(secret[:12].encode() in contents(path) for secret in (PASSED, SAVED))]


def test_a_secret_is_in_no_file_and_not_on_the_terminal(project, tmp_path):
    plant(project, PROJECT)
    env = {"LOGIN": PASSED, "CUDA_EVIDENCE_CACHE": str(tmp_path / "cache")}
    env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    reports = [word if word.startswith("--") else tmp_path / word for word in REPORTS]
    bundle, results, host = tmp_path / "a.bundle", tmp_path / "results.json", ("--runner", "host")
    said = ""
    for status, *command in (
        (1, "verify", *host, "--debug", *reports),
        (0, "accept", "prints"),
        (1, "record", *host, "--results", results, *reports),
        (0, "report", "--html", tmp_path / "stored.html"),
        (0, "export", "-o", tmp_path / "numbers.csv"),
        (0, "pack", *host, "-o", bundle),
        (1, "verify", *host, "--bundle", bundle, "--results", results, *reports),
        (1, "verify", *host, "--against", "HEAD", "--force", *reports),
    ):
        outcome = project.run(*command, env=env)
        said += outcome.text
        assert (outcome.status, leaks(tmp_path)) == (status, []), outcome
    assert (PASSED[:12] in said, SAVED[:12] in said) == (False, False)
    assert "API_KEY=<API_KEY>" in said
    assert b"login <LOGIN>" in project.evidence()["prints/none/none/transcript.txt"]


def test_a_secret_that_a_build_prints_is_masked(project, tmp_path):
    plant(project, BUILDS)
    outcome = project.run("verify", "--runner", "host", *REPORTS, env={"LOGIN": PASSED})
    assert "fetch <API_KEY> <LOGIN>" in outcome.text
    assert (outcome.status, leaks(tmp_path)) == (1, [])


def test_another_secret_is_the_same_and_another_result_is_changed(project):
    plant(project, PROJECT)
    assert project.run("record", "prints", "--runner", "host", env={"LOGIN": PASSED}).status == 0
    rotated = {"LOGIN": "a longer one, 0123456789 0123456789"}
    outcome = project.run("verify", "prints", "--runner", "host", env=rotated)
    assert (outcome.status, "the value of LOGIN is masked" in outcome.text) == (0, True)
    project.replace("prints.py", "42", "43")
    outcome = project.run("verify", "prints", "--runner", "host", env=rotated)
    assert (outcome.status, "43" in outcome.text, "binary: its bytes differ" in outcome.text) == (1, True, True)


def test_evidence_that_holds_the_value_is_the_same(project):
    case = f'[case.a]\ncommand = ["echo", "{PASSED}"]\ngpu = false\nsamples = 1\npass_env = ["LOGIN"]'
    project.write("harness.toml", case)
    project.run("record", "--runner", "host")
    assert PASSED.encode() in project.evidence()["a/none/none/transcript.txt"]
    assert project.run("verify", "--runner", "host", env={"LOGIN": PASSED}).status == 0


def test_pack_takes_secret_files_only_by_name_and_lists_ignored_ones(project, tmp_path):
    plant(project, PROJECT)
    for name in ("set/a.npy", "named.npy", ".aws/credentials", "sub/.netrc", ".netrc", ".env.example"):
        project.write(name, "")
    project.replace("harness.toml", '["."]', '[".", "**/*", "named.npy", "sub/.netrc"]')
    outcome = project.run("pack", "--runner", "host", "-o", tmp_path / "a.bundle")
    assert "files that git ignores: set/a.npy;" in outcome.text
    packed = contents(tmp_path / "a.bundle")
    names = ("sub/.netrc", ".env.example", ".netrc", ".aws/credentials", ".env")
    assert [name for name in names if f'"project/{name}"'.encode() in packed] == ["sub/.netrc", ".env.example"]


@pytest.mark.parametrize("name", [".env.local", ".envrc", ".prod.env", ".git-credentials", ".hf_token", ".ssh"])
def test_files_that_hold_secrets(name):
    assert SECRET_FILE.fullmatch(name)


@pytest.mark.parametrize("name", [".env.sample", ".environment", ".clang-format", ".tokenizer", "secret.cu"])
def test_files_that_hold_none(name):
    assert not SECRET_FILE.fullmatch(name)


@pytest.mark.parametrize(
    ("name", "value", "printed", "masked"),
    [
        ("DEBUG", "1", "step 1", None),
        ("TOKENIZERS_PARALLELISM", "false", "false", None),
        ("SIZE", "100000000", "sum 100000000", None),
        ("CUDA_VISIBLE_DEVICES", "0,1,2,3,4", "0,1,2,3,4", None),
        ("LD_LIBRARY_PATH", "/absent:/usr/lib", "/absent:/usr/lib", None),
        ("DB_PASSWORD", "hunter2", "-phunter2", "-p<DB_PASSWORD>"),
        ("A", "/k3y+made/up=", "?a=/k3y%2Bmade/up%3D&b=%2Fk3y%2Bmade%2Fup%3D", "?a=<A>&b=<A>"),
        ("A", 'made\\up"é\n', r"""['made\\up"é', "made\\up\"\u00e9"]""", """['<A>', "<A>"]"""),
        ("A", "first line\nsecond line", "> first line\r\n> second line", "> <A>\r\n> <A>"),
        ("A", "https://me:made-up-word@proxy", "refused made-up-word", "refused <A>"),
    ],
)
def test_what_is_masked(monkeypatch, tmp_path, name, value, printed, masked):
    monkeypatch.setenv(name, value)
    assert Secrets.of(Case(name="a", pass_env=(name,)), tmp_path).mask_text(printed) == (masked or printed)


def test_a_plain_word_is_not_masked_in_a_build_or_for_a_dotenv_file(monkeypatch, tmp_path):
    (tmp_path / ".env").write_bytes(
        b'\xef\xbb\xbfexport A_KEY="made up 1"\r\nB_KEY=example\r\nMODEL=resnet-152-wide-v2\r\n'
    )
    monkeypatch.setenv("KERNEL", "transpose")
    secrets = Secrets.of(Case(name="a", pass_env=("KERNEL",)), tmp_path, in_build=True)
    assert secrets.mask_text("made up 1 example/transpose.cu resnet-152-wide-v2").startswith(
        "<A_KEY> example/transpose.cu resnet"
    )


def test_a_secret_that_the_output_limit_cut_in_two_is_dropped():
    done = Completed(exit=None, overflowed=True, stdout=f"{PASSED}\n".encode() * 20 + PASSED[:-1].encode())
    assert PASSED[:1].encode() not in Secrets({PASSED: "A"}).mask_output(done).stdout


def test_a_dotenv_file_has_secrets_in_addresses_and_under_short_names(tmp_path):
    (tmp_path / ".env").write_text(f"DB=pg://me:{PASSED}@db/x\nGH_PAT={SAVED}\nCOMPAT=sm_75-and-later\n", "utf-8")
    masked = Secrets.of(Case(name="a"), tmp_path).mask_text((tmp_path / ".env").read_text("utf-8"))
    assert masked.split() == ["DB=pg://me:<DB_PASSWORD>@db/x", "GH_PAT=<GH_PAT>", "COMPAT=sm_75-and-later"]


def test_the_names_of_tests_and_ranges_are_masked_in_the_logs_of_injected_libraries():
    log = "origin\t\t0\ttest_login[{0}]\nargument\t0\t0\t1\t8\t0\t0\tfetch {0}\nend\t1\t0\n"
    launch = SimpleNamespace(scrub=str, secrets=Secrets({PASSED: "LOGIN"}))
    assert scrubbed(log.format(PASSED), launch) == log.format("<LOGIN>")


def test_a_secret_is_masked_across_colour_codes_and_in_utf_16():
    secrets = Secrets({PASSED: "A"})
    assert secrets.mask_text(f"\x1b[31m{PASSED[:4]}\x1b[0m{PASSED[4:]} 1") == "<A> 1"
    assert secrets.mask_text("\x1b[31mred\x1b[0m") == "\x1b[31mred\x1b[0m"
    assert secrets.mask(f"key {PASSED}".encode("utf-16")).decode("utf-16") == "key <A>"


@pytest.mark.parametrize(
    "escape",
    [
        lambda text: json.dumps(text, ensure_ascii=False),
        lambda text: json.dumps(text).replace("/", r"\/").replace("&", r"\u0026"),
        lambda text: repr(json.dumps(text)),
        lambda text: json.dumps(repr(text)),
        lambda text: repr(text.encode()),
        lambda text: quote(text, safe=""),
        lambda text: quote(text, safe="!'()*").replace("%2F", "%2f"),
        lambda text: text.replace("'", r"'\''"),
    ],
)
def test_an_escaped_secret_is_masked_but_not_another_value(escape):
    value = "made up/+'é\"&(x)\\z"
    secrets, other = Secrets({value: "A"}), escape(value.replace("+", "-"))
    assert secrets.mask_text(escape(value)).strip("b'\"") == "<A>"
    assert secrets.mask_text(other) == other


@pytest.mark.parametrize("user", ["a", "me", "bob"])
def test_a_basic_header_is_the_same_whatever_the_secret(user):
    values = {PASSED: PASSED, f"{SAVED}1": f"{SAVED}1", "http://me:made%40up-word-1@proxy": "made@up-word-1"}
    headers = {value: b64encode(f"{user}:{sent}".encode()) for value, sent in values.items()}
    (masked,) = {Secrets({value: "A"}).mask(b"Basic %b\r\n" % header) for value, header in headers.items()}
    assert masked == b"Basic %b<A>\r\n" % headers[PASSED][: (len(user) + 1) * 4 // 3 - (user == "me")]


def test_pack_leaves_out_other_env_files_only_if_they_hold_secrets(project, tmp_path):
    plant(project, PROJECT)
    for name in ("prod.env", "set/ci.env.bak", ".env~", "#.env#", ".flaskenv"):
        project.write(name, f"API_KEY={SAVED}\n")
    (project.root / "settings").symlink_to(".env")
    project.write("sizes.env", "N=4\n")
    project.write("named.env", "API_KEY=made-up-and-named\n")
    project.replace("harness.toml", '["."]', '[".", "*", "**/named.env"]')
    assert project.run("pack", "--runner", "host", "-o", tmp_path / "a.bundle").status == 0
    packed = contents(tmp_path / "a.bundle")
    assert (SAVED.encode() in packed, b"N=4" in packed, b"made-up-and-named" in packed) == (False, True, True)


def test_env_files_count_up_to_the_top_of_the_repository_and_where_a_case_names_one(tmp_path):
    names = (".env", "top/.env", "top/course/a/prod.env", "top/course/config/ci.env", "top/course/config/.env")
    for folder in ("top/.git", "top/course/a/b", "top/course/config"):
        (tmp_path / folder).mkdir(parents=True)
    for at, name in enumerate(names):
        (tmp_path / name).write_text(f"KEY_{at}=made up {at} # a comment\nREPO=https://{PASSED}@host\n", "utf-8")
    root = tmp_path / "top/course"
    assert Secrets.of(Case(name="a"), root).mask_text("made up 3, made up 4") == "made up 3, <KEY_4>"
    case = Case(name="a", folder="a/b", args=("--env-file=../../config/ci.env", ".env" + "x" * 300))
    masked = Secrets.of(case, root).mask_text(f"made up 0, made up 1, made up 2, made up 3, {PASSED}")
    assert masked == "made up 0, <KEY_1>, <KEY_2>, <KEY_3>, <REPO_PASSWORD>"


def test_a_setting_in_a_dotenv_file_is_compared_and_a_masked_value_is_listed(project):
    project.write("harness.toml", '[case.a]\ncommand = ["cat", ".env"]\ngpu = false\nsamples = 1')
    project.write(".env", f"TOKEN_DTYPE=bfloat16\nSORT_KEY=thread_idx\nEOS_TOKEN=<|end|>\nAPI_KEY={SAVED}\n")
    project.run("record")
    stored = b"".join(project.evidence().values())
    assert [text.encode() in stored for text in ("thread_idx", "<|end|>", SAVED)] == [True, True, False]
    outcome = project.run("verify")
    assert (outcome.status, "the value of API_KEY is masked" in outcome.text) == (0, True)
    project.replace(".env", "bfloat16", "float32")
    assert project.run("verify").status == 1


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_every_line_of_a_dotenv_file_is_read_whatever_ends_it(tmp_path, end):
    (tmp_path / ".env").write_bytes(f"SIZE=12{end}A_TOKEN={PASSED}{end}B_TOKEN={SAVED}{end}".encode())
    assert saved_in(tmp_path / ".env") == [("A_TOKEN", PASSED), ("B_TOKEN", SAVED)]
