#!/usr/bin/python3
"""Runs the large shipped scenarios once each, and says which targets are met. scripts/bench runs it."""
import sys

from bench import report, result_of

FAILURE = ("--set", "faults=[{kind: link-down, link: [leaf0, spine0]}]", "--set", "roce.reconvergence=0us",
           "--set", "traffic.0.start=1us")


def measure() -> dict[str, float]:
    result = result_of("ndr-10k-all-reduce")
    figures = {"ndr-10k: M packet-hops": result["totals"]["packet_hops"] / 1e6,
               "ndr-10k: M packet-hops a CPU second": result["totals"]["packet_hops"] / result["cost"]["cpu_s"] / 1e6,
               "ndr-10k: MB": result["cost"]["peak_mb"],
               "ndr-10k: bus GB/s": result["collectives"]["ar"]["busbw_gbs"]}
    figures["ndr-10k-cheap: share across pods"] = result_of("ndr-10k-cheap-cross-pod")["rates"]["gbps"] / 3_975_000
    for balance, *more in (["ecmp"], ["ecmp-qp"], ["flowlet"], ["spray"], ["spray", "--set", "roce.out_of_order=true"],
                           ["pinned"], ["pinned", *FAILURE], ["cells"], ["cells", *FAILURE]):
        result = result_of("roce-1k-balance", "--set", f"roce.balance={balance}", *more)
        name = balance + ("" if not more else ", failure" if len(more) > 2 else ", placed")
        figures[f"roce-1k, {name}: uplinks busy"] = result["uplinks"]["leaf"]["busy"]
        figures[f"roce-1k, {name}: least Gb/s"] = min(flow["gbps"] for flow in result["flows"].values())
        figures[f"roce-1k, {name}: mean Gb/s"] = result["rates"]["gbps"] / 1024
    result = result_of("fat-tree:k=64", "--mode", "roce", "--set", "traffic=[{pattern: permutation, size: 1MB}]")
    figures |= {"65,536 hosts: M packet-hops": result["totals"]["packet_hops"] / 1e6,
                "65,536 hosts: CPU s": result["cost"]["cpu_s"], "65,536 hosts: MB": result["cost"]["peak_mb"]}
    return figures


TARGETS = {
    "ndr-10k: M packet-hops a CPU second": (1.0, float("inf")),
    "ndr-10k: MB": (0.0, 2147.0),
    "roce-1k, ecmp: uplinks busy": (0.0, 0.8),
    "roce-1k, pinned: uplinks busy": (0.98, 1.0),
    "roce-1k, cells, failure: uplinks busy": (0.98, 1.0),
}

if __name__ == "__main__":
    sys.exit(report([measure()], TARGETS))
