# 1,250 servers with 8 NDR ports each, in 8 rails and 5 pods (4 x 256 + 226). Each rail of a pod has 8 leaves and 8
# spines, with four cables between each pair. Spine j of each such group goes to all 32 cores of core group j.
# 320 leaves, 320 spines, 256 cores and 30,480 links, 1:1 throughout. `fabemu plan --servers 1250` arrives at it.
version: 1
topology: rail:servers=1250,rails=8,radix=64
link: {rate: NDR}
nvlink: {kind: switch, rate: 3600Gbps}
ib: {managers: [h0, h1249]}
