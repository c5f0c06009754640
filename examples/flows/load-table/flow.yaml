# Every node loads its share of a log into one table, each line exactly once.
queues:
  lines: {}
processors:
  - {name: read, type: tail, path: app.log, to: lines}
  - {name: load, type: exec, from: lines, command: [./load.sh, logs.db], timeout: 1 min}
