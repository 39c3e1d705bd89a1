version: "2"

run:
  build-tags: [servers, mutants]

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - durationcheck
    - gocheckcompilerdirectives
    - makezero
    - nilnesserr
    - reassign
    - rowserrcheck
    - wastedassign
  exclusions:
    presets: [comments, common-false-positives, std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
