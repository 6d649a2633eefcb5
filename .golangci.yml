version: "2"

run:
  timeout: 30m
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - wastedassign
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    forbidigo:
      forbid:
        - pattern: ^(time\.(Now|Since|Until|Sleep|After|Tick)|fmt\.Print.*)$
          msg: the library reads no clock and prints nothing
    gocritic:
      disable-all: true
      enabled-checks: [deprecatedComment, initClause, sloppyReassign]
    revive:
      rules:
        - name: context-as-argument
        - name: error-strings
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: unused-parameter
        - name: var-naming
    # Imports point one way. Each rule lists all of svckit that its packages may use.
    depguard:
      rules:
        library:
          files: ["$all", "!$test", "!**/examples/**", "!**/servicetest/**", "!**/internal/fixture/**", "!**/controllerruntime/**"]
          list-mode: strict
          allow: [$gostd, k8s.io/api/, k8s.io/apimachinery/, k8s.io/utils/, sigs.k8s.io/structured-merge-diff/, github.com/svckit/svckit]
        pure:
          files:
            - $all
            - "!$test"
            - "!**/examples/**"
            - "!**/internal/fixture/**"
            - "!**/servicegen/apply/**"
            - "!**/servicegen/controllerruntime/**"
            - "!**/servicegen/servicetest/**"
            - "!**/translate/syncer/**"
          list-mode: lax
          deny:
            - {pkg: os, desc: pure packages do no I/O}
            - {pkg: net/http, desc: pure packages do no I/O}
            - {pkg: context, desc: pure packages do no I/O}
            - {pkg: log, desc: pure packages do not log}
            - {pkg: math/rand, desc: pure packages are deterministic}
            - {pkg: crypto/rand, desc: pure packages are deterministic}
            - {pkg: sync, desc: pure packages have no shared state}
            - {pkg: unsafe, desc: speed must not cost safety}
        leaves:
          files:
            - "**/internal/keys/*.go"
            - "**/internal/names/*.go"
            - "**/internal/text/*.go"
            - "!$test"
          list-mode: strict
          allow:
            - $gostd
            - k8s.io/
        shape:
          files:
            - "**/internal/shape/*.go"
            - "!$test"
          list-mode: strict
          allow:
            - $gostd
            - k8s.io/
            - github.com/svckit/svckit/internal/text$
        cloud-table:
          files:
            - "**/internal/cloud/*.go"
            - "!$test"
          list-mode: strict
          allow:
            - $gostd
            - k8s.io/
            - github.com/svckit/svckit/internal/shape$
        field-table:
          files:
            - "**/internal/rules/*.go"
            - "!$test"
          list-mode: strict
          allow:
            - $gostd
            - k8s.io/
            - github.com/svckit/svckit$
            - github.com/svckit/svckit/internal/keys$
            - github.com/svckit/svckit/internal/shape$
            - github.com/svckit/svckit/internal/text$
        server-model:
          files:
            - "**/internal/apiserver/*.go"
            - "!$test"
          list-mode: strict
          allow:
            - $gostd
            - k8s.io/
            - github.com/svckit/svckit/internal/keys$
            - github.com/svckit/svckit/internal/rules$
            - github.com/svckit/svckit/internal/shape$
            - github.com/svckit/svckit/internal/text$
        parts:
          files:
            - "**/internal/policy/*.go"
            - "**/internal/sourcemark/*.go"
            - "**/internal/decode/*.go"
            - "**/internal/mergepatch/*.go"
            - "**/internal/override/*.go"
            - "**/portdiff/*.go"
            - "**/ownership/*.go"
            - "!$test"
          list-mode: strict
          allow:
            - $gostd
            - k8s.io/
            - github.com/svckit/svckit/internal/
        servicegen:
          files:
            - "**/servicegen/*.go"
            - "!$test"
          list-mode: strict
          allow:
            - $gostd
            - k8s.io/
            - github.com/svckit/svckit$
            - github.com/svckit/svckit/internal/
            - github.com/svckit/svckit/ownership$
            - github.com/svckit/svckit/portdiff$
            - github.com/svckit/svckit/servicegen/apply$ # For its type Member only.
            - github.com/svckit/svckit/servicegen/endpoints$
            - github.com/svckit/svckit/servicegen/plan$ # For its type RecreatePolicy only.
        plan:
          files:
            - "**/servicegen/plan/*.go"
            - "!$test"
          list-mode: strict
          allow:
            - $gostd
            - k8s.io/
            - sigs.k8s.io/structured-merge-diff/
            - github.com/svckit/svckit$
            - github.com/svckit/svckit/internal/
            - github.com/svckit/svckit/ownership$
            - github.com/svckit/svckit/portdiff$
        endpoints:
          files:
            - "**/servicegen/endpoints/*.go"
            - "!$test"
          list-mode: strict
          allow:
            - $gostd
            - k8s.io/
            - github.com/svckit/svckit/internal/
            - github.com/svckit/svckit/ownership$
            - github.com/svckit/svckit/portdiff$
            - github.com/svckit/svckit/servicegen/plan$
        apply-and-translate:
          files:
            - "**/servicegen/apply/*.go"
            - "**/translate/*.go"
            - "!$test"
          list-mode: strict
          allow:
            - $gostd
            - k8s.io/
            - sigs.k8s.io/structured-merge-diff/
            - github.com/svckit/svckit/internal/
            - github.com/svckit/svckit/ownership$
            - github.com/svckit/svckit/portdiff$
            - github.com/svckit/svckit/servicegen/endpoints$
            - github.com/svckit/svckit/servicegen/plan$
        formats:
          files:
            - "**/servicegen/rancher/*.go"
            - "**/servicegen/strategic/*.go"
            - "**/translate/vcluster/*.go"
            - "!$test"
          list-mode: strict
          allow:
            - $gostd
            - k8s.io/
            - github.com/svckit/svckit/internal/
            - github.com/svckit/svckit/ownership$
            - github.com/svckit/svckit/portdiff$
            - github.com/svckit/svckit/servicegen$
            - github.com/svckit/svckit/servicegen/plan$
            - github.com/svckit/svckit/translate$
        syncer:
          files:
            - "**/translate/syncer/*.go"
            - "!$test"
          list-mode: strict
          allow:
            - $gostd
            - k8s.io/
            - github.com/svckit/svckit/internal/
            - github.com/svckit/svckit/ownership$
            - github.com/svckit/svckit/servicegen/apply$
            - github.com/svckit/svckit/servicegen/endpoints$
            - github.com/svckit/svckit/servicegen/plan$
            - github.com/svckit/svckit/translate$
        copyable:
          files: ["**/examples/preview/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/svckit/svckit/internal, desc: a reader must be able to copy this program}
  exclusions:
    rules:
      - linters: [forbidigo]
        path: (_test\.go|examples/|servicetest/)
      # The syncer does I/O, and its clock can be replaced.
      - linters: [forbidigo]
        path: translate/syncer/
        text: time\.Now

formatters:
  enable: [gci, gofmt, golines]
  settings:
    gci:
      sections: [standard, default, prefix(github.com/svckit/svckit)]
    golines:
      max-len: 120
      tab-len: 1

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
