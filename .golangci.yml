version: "2"
run:
  timeout: 10m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, durationcheck, errorlint, gocritic, lll, misspell, nolintlint, revive, rowserrcheck, unconvert, unparam, usestdlibvars, wastedassign]
  exclusions:
    presets: [std-error-handling]
    # A test helper names the host that it looks at, even while all its callers name the same.
    rules:
      - {path: _test\.go, linters: [unparam], text: always receives}
  settings:
    lll: {line-length: 120}
    revive:
      rules: [{name: exported}, {name: package-comments}, {name: var-naming}, {name: receiver-naming}, {name: unused-parameter}, {name: redefines-builtin-id}]
    depguard:
      # Imports point down: cli, demo, lab, the daemons, the pure packages, what they share.
      rules:
        below-cli:
          files: ["**/internal/**", "!**/internal/cli/**"]
          deny: [{pkg: lightpath/internal/cli}]
        below-lab:
          files: ["**/internal/**", "!**/internal/cli/**", "!**/internal/demo/**", "!**/internal/lab/**"]
          deny: [{pkg: lightpath/internal/lab}, {pkg: lightpath/internal/demo}]
        agent:
          files: ["**/internal/agent/**"]
          deny: [{pkg: lightpath/internal/controller}, {pkg: lightpath/internal/softswitch}, {pkg: lightpath/internal/schedule}]
        controller:
          files: ["**/internal/controller/**"]
          deny: [{pkg: lightpath/internal/agent}, {pkg: lightpath/internal/softswitch}]
        softswitch:
          files: ["**/internal/softswitch/**", "!$test"]
          deny: [{pkg: lightpath/internal/agent}, {pkg: lightpath/internal/controller}]
        shared:
          files: ["**/internal/{campaign,database,measure,metrics,simulate,tune,schedule,wire,config,daemon,kernel,health,fabric}/**"]
          deny: [{pkg: lightpath/internal/agent}, {pkg: lightpath/internal/controller}, {pkg: lightpath/internal/softswitch}]
        pure:
          files: ["**/internal/{agent/core,agent/forwarding,agent/mesh,agent/graph,agent/relay,agent/peer,agent/placement,agent/reach,agent/tally,agent/overview,controller/reconcile,controller/cabling,controller/calendar,controller/circuits,controller/demand,controller/faults,controller/outbox,controller/roster,controller/booking,controller/survey,schedule}/**", "!$test"]
          list-mode: strict
          allow:
            - cmp
            - errors
            - fmt
            - maps
            - math$
            - math/bits
            - math/rand/v2
            - net/netip
            - reflect
            - slices
            - strconv
            - strings
            - time
            - github.com/gaissmai/bart
            - lightpath/internal/agent/forwarding
            - lightpath/internal/agent/graph
            - lightpath/internal/agent/host
            - lightpath/internal/agent/relay
            - lightpath/internal/agent/mesh
            - lightpath/internal/agent/peer
            - lightpath/internal/agent/placement
            - lightpath/internal/agent/reach
            - lightpath/internal/agent/tally
            - lightpath/internal/agent/overview
            - lightpath/internal/controller/booking
            - lightpath/internal/controller/cabling
            - lightpath/internal/controller/calendar
            - lightpath/internal/controller/circuits
            - lightpath/internal/controller/demand
            - lightpath/internal/controller/driver$
            - lightpath/internal/controller/faults
            - lightpath/internal/controller/outbox
            - lightpath/internal/controller/roster
            - lightpath/internal/controller/record
            - lightpath/internal/controller/survey
            - lightpath/internal/fabric
            - lightpath/internal/health
            - lightpath/internal/schedule
            - lightpath/internal/wire
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
