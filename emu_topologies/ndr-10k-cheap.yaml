# ndr-10k with 19 uplinks on each spine in place of 32, and so 152 cores: about 0.6:1 between pods.
version: 1
topology: rail:servers=1250,rails=8,radix=64,spine-up=19
link: {rate: NDR}
nvlink: {kind: switch, rate: 3600Gbps}
ib: {managers: [h0, h1249]}
