# A merge patch for a TenantControlPlane that runs holdfast-controller-manager in its pod.
# Change the registry to yours. docs/hosts.md has the steps.
spec:
  controlPlane:
    deployment:
      registrySettings:
        registry: registry.example
        controllerManagerImage: holdfast-controller-manager
      extraArgs:
        # A merge patch replaces this list, so add your existing flags.
        controllerManager:
          # The witness connects to Node addresses, which a tenant could point into the host's network.
          - --hold-witness=false
