# Four senders and one receiver. Credits hold the senders back, so nothing is lost, and the switch serves its inputs in
# turn, so each gets a quarter of 100 x 4096 / 4122 = 24.84 Gb/s.
version: 1
topology: star:hosts=5
link: {rate: 100Gbps}
traffic:
  - {pattern: incast, to: h0}
warmup: 1ms
duration: 5ms
expect:
  - flows.h1-h0.gbps > 24.5
  - flows.h2-h0.gbps > 24.5
  - flows.h3-h0.gbps > 24.5
  - flows.h4-h0.gbps > 24.5
  - drops == 0
  - totals.retransmits == 0
