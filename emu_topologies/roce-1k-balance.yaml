# Each port of roce-1k sends to its like in the next pod, which needs every uplink all of the time. Try
#   fabemu compare roce-1k-balance --vary roce.balance=ecmp,ecmp-qp,pinned,flowlet,spray,cells
# and the same with --set 'faults=[{kind: link-down, link: [leaf0, spine0]}]' --set roce.reconvergence=0us
version: 1
mode: roce
topology: roce-1k
roce: {cc: off}
traffic: [{pattern: shift, by: 128}]
warmup: 200us
duration: 400us
expect:
  - drops == 0
