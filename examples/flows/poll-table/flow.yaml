# The primary polls a table by id, and every node writes its share of the rows.
queues:
  rows: {}
processors:
  - {name: poll, type: exec, command: [./poll.sh, shop.db], every: 200 ms, to: rows}
  - {name: store, type: write, from: rows, directory: "out/${node}"}
