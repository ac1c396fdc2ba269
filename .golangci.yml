version: "2"

run:
  build-tags: [e2e]

linters:
  default: standard
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - intrange
    - loggercheck
    - makezero
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - nolintlint
    - predeclared
    - reassign
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    # The arrows of docs/development/code.md. In a lax rule, an allowed package is excepted from a denied prefix.
    depguard:
      rules:
        controller:
          files: ["${config-path}/controller/**", "!$test"]
          list-mode: lax
          allow: [bootlace/controller/]
          deny: &ours [{pkg: bootlace/, desc: see "Imports" in docs/development/code.md}]
        controller-internal:
          files: ["${config-path}/controller/internal/**", "!$test"]
          list-mode: lax
          deny: [{pkg: bootlace/controller/app, desc: app wires the internal packages}]
        controller-dryrun:
          files: ["${config-path}/controller/dryrun/**", "!$test"]
          list-mode: lax
          allow: [bootlace/controller/api/, bootlace/controller/plan, bootlace/controller/rollout]
          deny: *ours
        controller-rollout:
          files: ["${config-path}/controller/{pods,rollout}/**", "!$test"]
          list-mode: lax
          allow: [bootlace/controller/api/, bootlace/controller/plan, bootlace/controller/rollout]
          deny: *ours
        controller-base:
          files: ["${config-path}/controller/{api,options,process}/**", "!$test"]
          list-mode: lax
          allow: [bootlace/controller/api/, bootlace/controller/process]
          deny: *ours
        daemon:
          files: ["${config-path}/daemon/**", "!$test"]
          list-mode: lax
          allow: [bootlace/controller/api/, bootlace/controller/process, bootlace/daemon/]
          deny: *ours
        daemon-size:
          files: ["${config-path}/daemon/**", "${config-path}/controller/{api,process}/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: sigs.k8s.io/controller-runtime, desc: it would double the daemon's memory}
            - {pkg: k8s.io/client-go/kubernetes, desc: it would double the daemon's memory}
        controller-size:
          files: ["${config-path}/{controller,daemon}/**", "!${config-path}/controller/{cmd/verifier,internal/signature/sigstore}/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/sigstore/, desc: only the verifier links it}
            - {pkg: bootlace/controller/internal/signature/sigstore, desc: only the verifier links it}
        notifier:
          files: ["${config-path}/{controller,daemon}/**", "!${config-path}/controller/{cmd/notifier,internal/notify/deliver}/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nicholas-fedor/shoutrrr, desc: only the notifier links it}
            - {pkg: bootlace/controller/internal/notify/deliver, desc: only the notifier links it}
        plan:
          files: ["${config-path}/controller/plan/**", "!$test"]
          list-mode: lax
          allow: [bootlace/controller/api/, bootlace/controller/plan]
          deny: *ours
        decide:
          files: ["${config-path}/daemon/decide/**", "!$test"]
          list-mode: lax
          allow: [bootlace/controller/api/]
          deny: *ours
        no-io:
          files: ["${config-path}/controller/plan/**", "${config-path}/daemon/decide/**", "!$test"]
          list-mode: strict
          allow:
            - bootlace/
            - bytes
            - cmp
            - encoding/base64
            - encoding/json
            - errors
            - fmt
            - github.com/agnivade/levenshtein
            - github.com/distribution/reference
            - hash/fnv
            - io/fs
            - k8s.io/api/
            - k8s.io/apimachinery/
            - k8s.io/component-helpers/scheduling/
            - k8s.io/klog/v2 # for the Logger type, which the above takes
            - maps
            - reflect
            - slices
            - strconv
            - strings
            - sync$
            - sync
            - time
            - unicode
        hack:
          files: ["${config-path}/hack/**", "!$test"]
          list-mode: lax
          allow: [bootlace/controller/api/, bootlace/controller/plan$, bootlace/hack/]
          deny: *ours
        unit-tests:
          files: ["${config-path}/{controller,daemon,hack}/**"]
          list-mode: lax
          allow: [bootlace/tests/framework/]
          deny: [{pkg: bootlace/tests/, desc: only tests/framework is for other trees' tests}]
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      # Whether a test can go on after a failed check is the author's call.
      disable: [require-error]
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
