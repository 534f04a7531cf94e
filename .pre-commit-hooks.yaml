- id: docs-check
  name: variables in the manual match the source
  entry: acp-harness docs-check
  language: python
  pass_filenames: false
  always_run: true
