# A small roce-1k: 8 pods of 2 rail leaves, each with 16 x 200 down and 8 x 400 up. Each port sends to its like in the
# next pod. Two flows fill an uplink, and the hash gives some four and others none.
version: 1
mode: roce
topology: rail:servers=32,ports=8,rails=2,radix=24,down=16,up=8,speedup=2
link: {rate: 200Gbps}
roce: {cc: off, balance: ecmp}
traffic: [{pattern: shift, by: 32}]
warmup: 200us
duration: 400us
expect:
  - uplinks.leaf.busy < 0.8
  - uplinks.leaf.least < 0.1
