apiVersion: v2
name: app
version: 0.0.0
dependencies:
  - {name: sidelock, version: 0.1.0, repository: "file://../sidelock"}
