version: "2"
run:
  timeout: 10m
linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: error-strings
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: superfluous-else
        - name: var-naming
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
