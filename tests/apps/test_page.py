"""The dashboard and the reports, in a browser."""
import csv

from conftest import until

ORIGINS = ("[data-origin]", "element.dataset.origin")
HALOS = ".halo:not(.chosen)"


def test_a_live_storm_shows_and_a_button_clears_it(fabemu, browser):
    fabemu("up", "fat-tree:k=4", "--mode", "roce", "--set", "link.rate=200Mbps", "--set", "roce={cc: off, xoff: 30KB}",
           "--set", "traffic=[{from: h15, to: h0, timeout: 0}]")
    browser.open(fabemu.json("ui")["url"])
    until(lambda: browser.all(".flows tr.pick"), "the flow is listed")
    way = fabemu.json("show", "path", "h15", "h0")["nodes"][1:-1]
    assert browser.all(".flows tr.pick td:last-child") == [" ".join(way)]

    browser.click("[data-node=h0]")
    browser.click(".faults button", "Stall h0")
    until(lambda: len(browser.all(HALOS)) == 2 * 6, "the storm has reached the sender")
    assert browser.all(*ORIGINS) == ["h0"]
    assert browser.all(".finding:not(.over) strong") == ["pause-storm at h0"]
    browser.click("[data-node=leaf0]")
    until(lambda: "100%" in browser.all(".port td") and "rx_prio0_pause" in browser.all(".port td"), "the port shows")

    browser.click("[data-removes]")
    until(lambda: not browser.all(*ORIGINS) and browser.all(".finding.over"), "the storm is over")
    assert fabemu.json("fault", "list")["faults"] == []
    assert browser.errors() == []


def test_without_its_token_the_page_only_shows(lab, browser):
    browser.open(lab.json("ui")["url"].partition("#")[0])
    until(lambda: browser.all(".list p"), "a frame has come")
    browser.click("[data-node=h0]")
    browser.click(".faults button", "Cut")
    assert "token" in until(lambda: browser.all("#notice")[0], "it says so")
    assert lab.json("fault", "list")["faults"] == []
    assert all("401" in error for error in browser.errors())


def test_a_report_replays_from_disk(fabemu, browser):
    fabemu("run", "pfc-storm", "--out", "kept")
    browser.open((fabemu.folder / "kept" / "report.html").as_uri())
    browser.slide(0.05)
    assert browser.all(*ORIGINS) == []
    browser.slide(0.9)
    assert browser.all(*ORIGINS) == ["sick", "a"]
    assert browser.all("#time") == ["9 ms"]
    assert browser.driver.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.errors() == []


def test_a_comparison_has_both_side_by_side_with_their_cycles(fabemu, browser):
    fabemu("compare", "ring:switches=7", "--set", "ib.routing=minhop", "--set", "roce={cc: off, xoff: 40KB}",
           "--set", "traffic=[{pattern: shift, by: 3}]", "--set", "duration=2ms", "--out", "kept")
    browser.open((fabemu.folder / "kept" / "comparison.html").as_uri())
    assert browser.all(".map h2") == ["mode=ib · InfiniBand, 7 ports", "mode=roce · RoCEv2, 7 ports"]
    assert len(set(browser.all(".view", "element.offsetTop"))) == 1
    assert browser.all(".view", f"element.querySelectorAll('{HALOS}').length") == [2 * 7, 2 * 7]
    assert browser.errors() == []


def test_a_large_fabric_folds_into_pods_that_open(fabemu, browser):
    fabemu("run", "fat-tree:k=12", "--set", "traffic=[{from: h0, to: h431, size: 1MB}]", "--out", "kept")
    browser.open((fabemu.folder / "kept" / "report.html").as_uri())
    assert [label for label in browser.all("text.group") if label] == [f"pod {n}" for n in range(12)]
    assert len(browser.all(".cell")) == 432 + 180
    browser.click("text.group", "pod 11")
    assert [name for name in browser.all(".node", "element.dataset.node") if name[0] == "h"] == \
        [f"h{n}" for n in range(396, 432)]
    browser.click(".map button", "Zoom out")
    assert len(browser.all(".cell")) == 432 + 180
    assert browser.errors() == []


def test_names_stay_text(fabemu, browser):
    tag, formula = "</script><img src=x onerror=document.title=1>", "=cmd|' /C calc'!A0"
    (fabemu.folder / "<b>.topo").write_text(
        f'Switch\t2 "S-0000000000000001"\t# "{tag}" base port 0 lid 1 lmc 0\n'
        '[1]\t"H-0000000000000010"[1](11)\t# "a" lid 2 4xEDR\n[2]\t"H-0000000000000020"[1](21)\t# "b" lid 3 4xEDR\n\n'
        f'Ca\t1 "H-0000000000000010"\t# "{formula}"\n'
        '[1](11)\t"S-0000000000000001"[1]\t# lid 2 lmc 0 "s" lid 1 4xEDR\n\n'
        'Ca\t1 "H-0000000000000020"\t# "<h1> x"\n[1](21)\t"S-0000000000000001"[2]\t# lid 3 lmc 0 "s" lid 1 4xEDR\n')
    spec = ("<b>.topo", "--set", "traffic=[{name: '@SUM(1,\"&amp;\")', pattern: permutation, rate: 1Gbps}]")
    fabemu("run", *spec, "--set", "duration=1ms", "--out", "kept")
    fabemu("up", *spec)
    for url in ((fabemu.folder / "kept" / "report.html").as_uri(), fabemu.json("ui")["url"]):
        browser.open(url)
        assert all('@SUM(1,"&amp;")' in row for row in until(lambda: browser.all(".flows tr.pick"), "flows show"))
        assert any(title.endswith(tag) for title in browser.all("svg title"))
        assert browser.driver.title.startswith("<b>.topo")
        assert browser.all("img, b, main h1") == []
        assert browser.errors() == []
    for name in ("flows.csv", "queues.csv"):
        with open(fabemu.folder / "kept" / name, newline="") as file:
            heading, *rows = csv.reader(file)
        assert rows and all(len(row) == len(heading) for row in rows)
        assert not any(cell.startswith(("=", "+", "-", "@")) for row in rows for cell in row)
