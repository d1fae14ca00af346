apiVersion: v2
name: holdfast
description: Keeps Kubernetes clusters serving when their kubelets lose the API server
# A release stamps both.
version: 0.0.0
appVersion: ""
kubeVersion: ">=1.30.0-0"
