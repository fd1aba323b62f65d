# The same failure in a scheduled fabric. Cells fill all the uplinks that are left, and the flows of that leaf share the
# loss evenly.
version: 1
mode: roce
topology: balance-ecmp
roce: {cc: off, balance: cells, reconvergence: 0us}
traffic: [{pattern: shift, by: 32, start: 1us}]
faults: [{kind: link-down, link: [leaf0, spine0]}]
warmup: 200us
duration: 400us
expect:
  - rates.jain > 0.997
  - uplinks.leaf.busy > 0.98
  - totals.retransmits == 0
