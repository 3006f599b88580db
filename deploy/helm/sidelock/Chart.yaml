apiVersion: v2
name: sidelock
version: 0.1.0
description: Templates that add the sidelock sidecar to your chart's pods
type: library
sources: [https://git.invalid/sidelock]
