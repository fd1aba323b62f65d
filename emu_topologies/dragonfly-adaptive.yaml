# Each group's 8 hosts send to the next group, to which it has one cable. Minimal routes give each 1/8 of a link.
# Adaptive routing goes round by other groups: try `fabemu compare dragonfly-adaptive --vary ib.adaptive=false,true`.
version: 1
topology: dragonfly:p=2,a=4,h=2
ib: {routing: dragonfly, adaptive: true}
traffic: [{pattern: shift, by: 8}]
warmup: 100us
duration: 300us
expect:
  - rates.gbps > 9000    # minimal routes give 9 x 397.5, which is 3,577
  - findings.credit-loop == 0
  - totals.retransmits == 0
  - drops == 0
