apiVersion: v2
name: sidelock
description: Templates that add the sidelock sidecar to your chart's pods
type: library
version: 0.1.0
appVersion: 0.1.0
