# What `holdfast validate` refuses in the weeder's config, as far as a schema can say. What it only warns of,
# such as an unknown key, passes. Each description is the message for a value that does not fit.
$schema: http://json-schema.org/draft-07/schema#
required: [servicesAndDependantSelectors]
properties:
  watchDuration:
    description: must be a positive duration such as 30s or 5m
    type: [string, "null"]
    pattern: '^\+?((\d+\.?\d*|\.\d+)(ns|us|µs|μs|ms|s|m|h))+$'
    not: {type: [string], pattern: '^[^1-9]*$'}
  servicesAndDependantSelectors:
    description: must be a mapping with at least one Service
    type: [object]
    minProperties: 1
    additionalProperties:
      description: must be a mapping
      type: [object]
      required: [podSelectors]
      properties:
        podSelectors: {description: must be a list of at least one selector, type: [array], minItems: 1, items: {$ref: '#/definitions/selector'}}

definitions:
  unknown: {description: is an unknown key; without it the selector could match more pods than was meant, not: {}}
  labelValue:
    description: must be the value of a label
    type: [string, number, boolean, "null"]
    pattern: '^([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$'
  selector:
    description: must be a label selector
    type: [object, "null"]
    additionalProperties: {$ref: '#/definitions/unknown'}
    properties:
      matchLabels: {description: must be a mapping, type: [object, "null"], additionalProperties: {$ref: '#/definitions/labelValue'}}
      matchExpressions: {description: must be a list, type: [array, "null"], items: {$ref: '#/definitions/expression'}}
  expression:
    description: must be a mapping
    type: [object]
    required: [key, operator]
    additionalProperties: {$ref: '#/definitions/unknown'}
    properties:
      key: {description: must be the key of a label, pattern: '^([a-z0-9.-]+/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$'}
      operator: {description: 'must be In, NotIn, Exists or DoesNotExist', enum: [In, NotIn, Exists, DoesNotExist]}
      values: {description: must be a list, type: [array, "null"], items: {$ref: '#/definitions/labelValue'}}
    allOf:
      - description: needs values with In and NotIn, and none with the other operators
        anyOf:
          - {required: [values], properties: {operator: {enum: [In, NotIn]}, values: {type: [array], minItems: 1}}}
          - properties: {operator: {enum: [Exists, DoesNotExist]}, values: {enum: [[], null]}}
