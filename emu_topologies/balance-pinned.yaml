# As balance-ecmp, but downlink i takes uplink i mod 8, so each uplink has exactly two flows.
version: 1
mode: roce
topology: balance-ecmp
roce: {cc: off, balance: pinned}
traffic: [{pattern: shift, by: 32}]
warmup: 200us
duration: 400us
expect:
  - uplinks.leaf.least > 0.98
  - rates.jain > 0.999
