# pfc-deadlock, broken by the switches' watchdog. The deadlock still forms, again and again. Each time, a queue that has
# been paused for 500 us is dropped, and the senders repeat what was lost.
version: 1
mode: roce
topology: pfc-deadlock
roce: {cc: off, routing: minhop, pfc_watchdog: 500us}
traffic:
  - {from: h0, to: h2, size: 10MB, timeout: 8}
  - {from: h1, to: h3, size: 10MB, timeout: 8}
  - {from: h2, to: h4, size: 10MB, timeout: 8}
  - {from: h3, to: h0, size: 10MB, timeout: 8}
  - {from: h4, to: h1, size: 10MB, timeout: 8}
  - {name: probe, from: h0, to: h1, size: 1KB, start: 50ms}
duration: 500ms
expect:
  - drops.pfc-watchdog > 0
  - findings.retry-exceeded == 0
  - flows.h0-h2.status == done
  - flows.h1-h3.status == done
  - flows.h2-h4.status == done
  - flows.h3-h0.status == done
  - flows.h4-h1.status == done
  - flows.probe.status == done
