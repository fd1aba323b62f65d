# A real program beside built-in traffic. ib_write_bw and a flow from h1 share the link into h0, so each gets about
# half of it. At 2 Gb/s a lab keeps up with the wall clock, by which programs measure.
version: 1
topology: fat-tree:k=4
link: {rate: 2Gbps}
traffic:
  - {name: other, from: h1, to: h0}
apps:
  - {host: h0, run: [ib_write_bw, -F, --report_gbits, -n, 1000], background: true}
  - {host: h15, run: [ib_write_bw, -F, --report_gbits, -n, 1000, h0]}
expect:
  - flows.other.gbps > 0.95
  - drops == 0
