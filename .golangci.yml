version: "2"

run:
  timeout: 30m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - exhaustive
    - forbidigo
    - gocritic
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  disable:
    - govet # .ci/run calls go vet itself.
  settings:
    depguard:
      rules:
        # No part imports another, or the commands. What parts share imports no part.
        hold:
          list-mode: lax
          files: ["**/internal/hold/**"]
          deny: &internal
            - pkg: github.com/holdfast-k8s/holdfast/internal/
              desc: a part imports only its own packages, hold, daemon and kube
          allow: [&hold github.com/holdfast-k8s/holdfast/internal/hold]
        kube:
          list-mode: lax
          files: ["**/internal/kube/**"]
          deny: *internal
          allow: [&kube github.com/holdfast-k8s/holdfast/internal/kube, *hold, &lab github.com/holdfast-k8s/holdfast/internal/lab]
        daemon:
          list-mode: lax
          files: ["**/internal/daemon/**"]
          deny: *internal
          allow: [&daemon github.com/holdfast-k8s/holdfast/internal/daemon, *kube, *lab]
        prober:
          list-mode: lax
          files: ["**/internal/prober/**"]
          deny: *internal
          allow: [github.com/holdfast-k8s/holdfast/internal/prober, *hold, *daemon, *kube, *lab]
        weeder:
          list-mode: lax
          files: ["**/internal/weeder/**"]
          deny: *internal
          allow: [github.com/holdfast-k8s/holdfast/internal/weeder, *hold, *daemon, *kube, *lab]
        controllermanager:
          list-mode: lax
          files: ["**/internal/controllermanager/**"]
          deny: *internal
          allow: [github.com/holdfast-k8s/holdfast/internal/controllermanager, *hold, *daemon, *kube, *lab]
        sentinel:
          list-mode: lax
          files: ["**/internal/sentinel/**"]
          deny: *internal
          allow: [github.com/holdfast-k8s/holdfast/internal/sentinel, *hold, *daemon, *kube, *lab]
        gateway:
          list-mode: lax
          files: ["**/internal/gateway/**"]
          deny: *internal
          allow: [github.com/holdfast-k8s/holdfast/internal/gateway, *hold, *daemon, *kube, *lab]
        recommender:
          list-mode: lax
          files: ["**/internal/recommender/**"]
          deny: *internal
          allow: [github.com/holdfast-k8s/holdfast/internal/recommender, *hold, *daemon, *kube, *lab]
        no-lab-in-production:
          files:
            - $all
            - "!$test"
            - "!**/internal/lab/**"
            - "!**/cmd/holdfast-lab/**"
            - "!**/bench/**"
            - "!**/test/**"
          deny:
            - pkg: github.com/holdfast-k8s/holdfast/internal/lab
              desc: production code never imports the lab
        no-whole-clientset:
          files:
            - "**/internal/**"
            - "!$test"
            - "!**/internal/lab/**"
            - "!**/internal/controllermanager/**"
          deny:
            - pkg: k8s.io/client-go/kubernetes$
              desc: it links a client for every API group, which costs each part megabytes of memory; use the typed clients
        no-servers:
          files:
            - $all
            - "!**/internal/lab/component/**"
            - "!**/internal/controllermanager/*.go"
            - "!**/internal/controllermanager/rollouts/**"
          deny:
            - pkg: k8s.io/kubernetes
              desc: only internal/controllermanager and internal/lab/component link Kubernetes' servers
            - pkg: go.etcd.io
              desc: only internal/lab/component links etcd
        controllers-in-their-binaries-only:
          files:
            - $all
            - "!**/cmd/holdfast-controller-manager/**"
            - "!**/internal/lab/component/**"
            - "!**/internal/controllermanager/*.go"
          deny:
            - pkg: github.com/holdfast-k8s/holdfast/internal/controllermanager$
              desc: it links Kubernetes' controllers; start the binary instead
            - pkg: github.com/holdfast-k8s/holdfast/internal/controllermanager/rollouts
              desc: it links Kubernetes' controllers; start the binary instead
        components-in-lab-binary-only:
          files:
            - $all
            - "!**/cmd/holdfast-lab/**"
          deny:
            - pkg: github.com/holdfast-k8s/holdfast/internal/lab/component
              desc: it links the API server; start the holdfast-lab binary instead
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|NewTimer|NewTicker|Tick)$
          msg: this package decides from the time that it is given
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      - linters: [forbidigo]
        path-except: internal/(hold|recommender/sizing|recommender/advice|gateway/graph)/

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/holdfast-k8s/holdfast
