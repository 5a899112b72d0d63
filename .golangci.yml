version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # These write to a terminal or a client, where a failure has nobody left to tell.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        # Closing what was only read cannot lose anything.
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (*database/sql.Rows).Close
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
