# One uplink fails. Its flows fall back to ECMP, and land on uplinks that were full already.
version: 1
mode: roce
topology: balance-ecmp
roce: {cc: off, balance: pinned, reconvergence: 0us}
traffic: [{pattern: shift, by: 32, start: 1us}]
faults: [{kind: link-down, link: ["leaf0:17", spine0]}]
warmup: 300us
duration: 600us
expect:
  - rates.jain < 0.99
  - uplinks.leaf.busy < 0.98
