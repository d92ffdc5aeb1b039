version: "2"
run:
  allow-serial-runners: true
  build-tags: [e2e, release, conformance]
linters:
  default: standard
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # A marker can't be continued on the next line.
      - linters: [lll]
        source: '^\s*// \+'
      # net/http can't yet ping an HTTP/2 connection, or serve one that is already open.
      - linters: [staticcheck]
        path: ^(proxy/internal/h2|test/tailnet/internal/standin)/
        text: SA1019
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/tailmoor/tailmoor]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
