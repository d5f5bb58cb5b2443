apiVersion: v2
name: lightpath
description: Moves bulk transfers between nodes onto spare links
type: application
version: 0.1.0
kubeVersion: ">=1.25.0-0"
