# A merge patch for a TenantControlPlane that runs holdfast-controller-manager in its pod.
# Change the registry to yours. docs/hosts.md has the steps.
spec:
  controlPlane:
    deployment:
      registrySettings:
        registry: registry.example
        controllerManagerImage: holdfast-controller-manager
      extraArgs:
        # A merge patch replaces this list, so add the flags that it has now.
        controllerManager:
          # The pod is in the host's network, and a tenant can give its Nodes any address in it.
          - --hold-witness=false
