# victim-flow, cured. On SL 1 the victim has a VL, and so buffers and credits, of its own, and gets its full rate.
version: 1
topology: victim-flow
traffic:
  - {pattern: incast, hosts: [a, b, c, d], to: hot}
  - {name: victim, from: v, to: cold, sl: 1}
warmup: 1ms
duration: 5ms
expect:
  - flows.victim.gbps > 97    # 99.37 alone
  - flows.a-hot.gbps > 16.2
  - drops == 0
