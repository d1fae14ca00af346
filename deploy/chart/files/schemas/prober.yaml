# What `holdfast validate` refuses in the prober's config, as far as a schema can say. What it only warns of,
# such as an unknown key, passes. Each description is the message for a value that does not fit.
$schema: http://json-schema.org/draft-07/schema#
required: [dependentResourceInfos]
properties:
  kubeConfigSecretName:
    description: must be the name of a Secret
    type: [string, integer, boolean, "null"]
    pattern: '^([a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*)?$'
  probeInterval: {$ref: '#/definitions/positiveDuration'}
  initialDelay: {$ref: '#/definitions/duration'}
  probeTimeout: {$ref: '#/definitions/duration'}
  kcmNodeMonitorGraceDuration: {$ref: '#/definitions/positiveDuration'}
  backoffJitterFactor: {description: must be a number, type: [number, "null"]}
  nodeLeaseFailureFraction: {description: must be more than 0 and at most 1, type: [number, "null"], exclusiveMinimum: 0, maximum: 1}
  partialHoldTimeout:
    description: must be a positive duration such as 5m, or never
    anyOf: [{$ref: '#/definitions/positiveDuration'}, {enum: [never]}]
  dependentResourceInfos:
    description: must be a list
    type: [array]
    items: {$ref: '#/definitions/dependent'}
    allOf:
      - description: needs at least one usable entry
        contains: {$ref: '#/definitions/usable'}

definitions:
  duration:
    description: must be a duration such as 30s or 5m
    anyOf:
      - {type: [string, "null"], pattern: '^[-+]?(0|((\d+\.?\d*|\.\d+)(ns|us|µs|μs|ms|s|m|h))+)$'}
      - {enum: [0]}
  positiveDuration:
    description: must be a positive duration such as 30s or 5m
    type: [string, "null"]
    pattern: '^\+?((\d+\.?\d*|\.\d+)(ns|us|µs|μs|ms|s|m|h))+$'
    not: {type: [string], pattern: '^[^1-9]*$'}
  text: {description: must be text, type: [string, number, boolean, "null"]}
  given: {not: {enum: ["", null]}}
  empty: {enum: ["", null]}
  perTenant: {type: [string], pattern: '\$\(TENANT\)'}
  misplaced: {description: is misplaced; check its indentation, not: {}}

  dependent:
    description: must be a mapping
    type: [object]
    required: [scaleUp, scaleDown]
    properties:
      ref:
        description: must be a mapping
        type: [object, "null"]
        properties:
          apiVersion: {description: must be a group and version such as apps/v1, type: [string], pattern: '^[^/]*/?[^/]*$'}
          kind: {$ref: '#/definitions/text'}
          name: {$ref: '#/definitions/text'}
          pause: {$ref: '#/definitions/misplaced'}
      optional: {description: must be true or false, type: [boolean, "null"]}
      restoreOnGiveWay: {description: must be true or false, type: [boolean, "null"]}
      liftPauseEvery:
        description: must be a duration of at least 1m
        anyOf: [{$ref: '#/definitions/positiveDuration'}]
        not: {type: [string], pattern: '^[1-5]?\ds$'}
      scaleUp: {$ref: '#/definitions/step'}
      scaleDown: {$ref: '#/definitions/step'}
      pause: {$ref: '#/definitions/pause'}
      selector: {$ref: '#/definitions/text'}
      outside: {$ref: '#/definitions/outside'}
      annotation: {$ref: '#/definitions/misplaced'}
      field: {$ref: '#/definitions/misplaced'}
    # Without its pause, a dependent would be scaled to zero.
    additionalProperties:
      description: is an unknown key that looks like a pause; check its spelling
      not: {type: [object], anyOf: [{required: [annotation]}, {required: [field]}, {required: [pause]}]}
    allOf:
      - description: needs pause for its selector, outside or liftPauseEvery
        anyOf:
          - required: [pause]
          - properties: {selector: {$ref: '#/definitions/empty'}, outside: {type: ["null"]}, liftPauseEvery: {type: ["null"]}}
      - description: cannot have both selector and ref.name
        anyOf:
          - properties: {selector: {$ref: '#/definitions/empty'}}
          - properties: {ref: {properties: {name: {$ref: '#/definitions/empty'}}}}
      - description: is the same object for every tenant; put $(TENANT) in ref.name, selector or outside.namespace
        anyOf:
          - properties: {outside: {type: ["null"]}}
          - properties: {outside: {required: [namespace], properties: {namespace: {$ref: '#/definitions/perTenant'}}}}
          - {required: [selector], properties: {selector: {$ref: '#/definitions/perTenant'}}}
          - {required: [ref], properties: {ref: {required: [name], properties: {name: {$ref: '#/definitions/perTenant'}}}}}
  usable:
    required: [ref]
    properties:
      ref:
        required: [apiVersion, kind]
        properties:
          apiVersion: {pattern: '^([a-z0-9.-]*/)?[a-z][a-z0-9-]*$'}
          kind: {pattern: '^[A-Za-z][A-Za-z0-9-]*$'}
    anyOf:
      - {required: [selector], properties: {selector: {$ref: '#/definitions/given'}}}
      - properties: {ref: {required: [name], properties: {name: {pattern: '^([a-z0-9.-]|\$\(TENANT\))+$'}}}}
  step:
    description: must be a mapping
    type: [object]
    properties:
      level: {description: must be a whole number, type: [integer, "null"]}
      initialDelay: {$ref: '#/definitions/duration'}
      timeout: {$ref: '#/definitions/positiveDuration'}
      pause: {$ref: '#/definitions/misplaced'}
  pause:
    description: must be a mapping
    type: [object]
    required: [value]
    properties:
      value: {description: 'must be text, a number, or true or false', type: [string, number, boolean]}
      annotation:
        description: must be the key of an annotation, and not one that records a hold
        pattern: '^$|^([A-Za-z0-9.-]+/)?[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?$'
        not: {type: [string], pattern: '^(holdfast\.dev|dependency-watchdog\.gardener\.cloud)/'}
      field:
        description: must be a path such as spec.paused, and not under metadata or status
        pattern: '^$|^[\w-]+(\.[\w-]+)*$'
        not: {type: [string], pattern: '^(apiVersion|kind|metadata|status)(\.|$)'}
    allOf:
      - description: needs either field, or annotation with a value in quotes
        anyOf:
          - {required: [field], properties: {field: {$ref: '#/definitions/given'}, annotation: {$ref: '#/definitions/empty'}}}
          - {required: [annotation], properties: {annotation: {$ref: '#/definitions/given'}, field: {$ref: '#/definitions/empty'}, value: {type: [string]}}}
  outside:
    description: must be a mapping
    type: [object, "null"]
    required: [tenantNamespace]
    properties:
      namespace: {description: must be a namespace such as cluster-$(TENANT), pattern: '^([a-z0-9-]|\$\(TENANT\))*$'}
      tenantNamespace: {description: must be a namespace such as cluster-$(TENANT), type: [string, integer], pattern: '^([a-z0-9-]|\$\(TENANT\))+$'}
