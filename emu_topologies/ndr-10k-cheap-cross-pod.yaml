# Each port sends to its like in the next pod. The 6,080 uplinks of the spines are all that the 10,000 flows have, which
# is 6,080 x 397.5 Gb/s of payload. Without adaptive routing, collisions take more.
version: 1
topology: ndr-10k-cheap
ib: {adaptive: true}
traffic: [{pattern: shift, by: 2048}]
warmup: 100us
duration: 150us
expect:
  - uplinks.spine.busy > 0.95
  - rates.gbps > 2175000    # 90% of that
  - rates.gbps < 2440000
