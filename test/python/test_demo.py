"""The figures that `make demo` prints, on a shorter stream."""

import re

import demo


def test_the_demo_prints_true_figures(monkeypatch, capsys):
    monkeypatch.setattr(demo, "BATCHES", 20)
    demo.main()
    printed = capsys.readouterr().out

    def figures(name):
        (line,) = re.findall(rf"^{name}  +(.*)$", printed, re.MULTILINE)
        return [int(cell.replace(",", "")) for cell in line.split()]

    assert "gave 5,025 before, and gives 5,025 now" in printed
    assert figures("rows") == [20_100] * 4
    assert figures("inlined rows") == [100, 100, 0, 0]
    assert figures("live files") == [20, 1, 2, 2]
    assert figures("files on disk") == [20, 21, 22, 2]
    assert figures("snapshots") == [42, 43, 44, 1]
    streamed, merged, upkept, expired = figures("catalog rows")
    # Two rows for a snapshot, five for a file with four columns, and the inlined rows.
    assert streamed > 2 * 42 + 5 * 20 + 100
    assert streamed > merged > upkept > expired > 0
