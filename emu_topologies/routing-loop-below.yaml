# routing-loop, at less than the 5 Gb/s that the loop can drain. Every packet dies of its TTL, and nothing is paused.
version: 1
mode: roce
topology: routing-loop
traffic:
  - {name: looping, from: a, to: b, transport: ud, rate: 4.75Gbps, ttl: 16}
faults:
  - {name: loop, kind: route, switch: s1, to: b, via: s0}
duration: 100ms
expect:
  - findings.deadlock == 0
  - totals.pause_frames == 0
  - drops.ttl-expired > 14000    # 4.75 Gb/s x 100 ms / 4,186 bytes = 14,184
