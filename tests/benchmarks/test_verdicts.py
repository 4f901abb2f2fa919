from benchmarks.verdicts import main


def test_figures_set_compare_beside_the_simple_methods(tmp_path, capsys):
    (tmp_path / "copy").mkdir()
    for machine, time in (("a", 1.0), ("b", 1.05)):
        for run in range(5):
            (tmp_path / "copy" / f"{machine}{run}.txt").write_text(f"Result: 4096\ncopy {time + run / 1000:.3f} ms\n")
    assert main([str(tmp_path), "--draws", "3"]) == 0
    cells = ([cell.strip() for cell in line.split("|")[1:-1]] for line in capsys.readouterr().out.splitlines())
    rows = {title: rest for title, *rest in cells}
    assert rows["unchanged: changed"] == ["6", "0.0%", "100.0%", "0.0%", "0.0%"]
    assert rows["planted fact: changed"][1] == "100.0%"
    assert rows["planted 1.5× slowdown: flagged"][1] == "100.0%"


def test_a_folder_with_too_few_runs_is_refused(tmp_path, capsys):
    assert main([str(tmp_path)]) == 2
    (tmp_path / "copy").mkdir()
    assert main([str(tmp_path)]) == 2
    assert "too few runs" in capsys.readouterr().err
