- id: osstream-check
  name: Would these workloads survive a drain?
  entry: osstream check
  args: [-f, .]
  language: system
  files: \.(ya?ml|json)$
  pass_filenames: false
