# The primary only lists the files. Each node fetches its share of them, so the bytes never pass through one node.
queues:
  names: {}
  files: {strategy: local}
processors:
  - {name: list, type: directory, path: in, split: names, to: names}
  - {name: fetch, type: exec, from: names, command: [xargs, "-0", cat, --], split: files, to: files}
  - {name: store, type: write, from: files, directory: "out/${node}", format: files}
