circuits:
  - [a, b]
  - [c/eth2, a]
