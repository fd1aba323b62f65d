# Four senders overload `hot`. The two remote ones fill the buffer of s1 that all traffic from s0 on their VL needs. So
# the flow from v to `cold`, which shares no full link with them, moves only as fast as they do: at 1/6 of its rate.
# victim-flow-own-vl is the cure.
#
#   a --+              +-- c, d
#   b -- s0 ======== s1 -- hot
#   v --+   200 Gb/s   +-- cold
version: 1
topology:
  switches: [s0, s1]
  hosts: [a, b, v, c, d, hot, cold]
  links:
    - [a, s0]
    - [b, s0]
    - [v, s0]
    - [c, s1]
    - [d, s1]
    - [hot, s1]
    - [cold, s1]
    - {ends: [s0, s1], rate: 200Gbps}
link: {rate: 100Gbps}
traffic:
  - {pattern: incast, hosts: [a, b, c, d], to: hot}
  - {name: victim, from: v, to: cold, sl: 0}
warmup: 1ms
duration: 5ms
expect:
  - flows.c-hot.gbps > 32.5    # 1/3 of 99.37
  - flows.a-hot.gbps > 16.2    # 1/6
  - flows.victim.gbps > 16.2
  - flows.victim.gbps < 17
  - drops == 0
