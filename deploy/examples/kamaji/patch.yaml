# A merge patch for a TenantControlPlane that runs holdfast-controller-manager in its pod.
# Change the registry to yours. docs/hosts.md has the steps.
spec:
  controlPlane:
    deployment:
      registrySettings:
        registry: registry.example
        controllerManagerImage: holdfast-controller-manager
