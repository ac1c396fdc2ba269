# The types that +type= may name in the chart's values.yaml, as JSON Schema
# (draft 7, RE2 patterns). A value's type allows null, which unsets it.

# A schema has no messages of its own, but Helm prints "value must be <const>".
unquoted:
  const: "in quotes (or set with --set-string), since YAML changes text such as no and 1.10"

text:
  if: {type: [boolean, number]}
  then: {$ref: "#/definitions/unquoted"}
  else: {type: [string, "null"]}

texts:
  type: [array, "null"]
  items: {$ref: "#/definitions/text"}

textMap:
  type: [object, "null"]
  additionalProperties: {$ref: "#/definitions/text"}

boolean:
  type: [boolean, "null"]

count:
  type: [integer, "null"]
  minimum: 0
  maximum: 2147483647

# One that needs no privilege.
port:
  type: [integer, "null"]
  minimum: 1024
  maximum: 65535

# The start of a web address, or "" for none. Prometheus would expand braces.
url:
  type: [string, "null"]
  pattern: '^(https?://[^\s{}?#]+)?$'

# A host that speaks HTTPS, with no path, or "" for none.
server:
  type: [string, "null"]
  pattern: '^(https://([a-zA-Z0-9]([-a-zA-Z0-9.]*[a-zA-Z0-9])?|\[[0-9a-fA-F:]+\])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?/?)?$'

# A number of nodes or a percentage, or "" for no limit.
budget:
  type: [integer, string, "null"]
  minimum: 1
  maximum: 999999999
  pattern: '^([1-9][0-9]{0,8}|(100|[1-9][0-9]?)%)?$'

# An object's name, or "" for none.
name:
  allOf: [{$ref: "#/definitions/text"}]
  maxLength: 253
  pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$'

# A key of a ConfigMap or Secret.
key:
  allOf: [{$ref: "#/definitions/text"}]
  maxLength: 253
  pattern: '^[-._a-zA-Z0-9]*$'

# The templates decide which integers can be trusted: see bootlace.namespace.
namespace:
  if: {type: boolean}
  then: {$ref: "#/definitions/unquoted"}
  else:
    type: [string, integer]
    minimum: 0
    pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$'

optionalNamespace:
  if: {enum: ["", null]}
  else: {$ref: "#/definitions/namespace"}

# The limit is the controller's.
namespaces:
  type: [array, "null"]
  maxItems: 2000
  items: {$ref: "#/definitions/namespace"}

# The templates ask for both parts, or neither.
secretRef:
  type: [object, "null"]
  additionalProperties: false
  properties:
    namespace: {$ref: "#/definitions/optionalNamespace"}
    name: {$ref: "#/definitions/name"}

# An absolute path below the root, with no "." or ".." in it.
directory:
  allOf: [{$ref: "#/definitions/text"}]
  pattern: '^((/\.?[-_a-zA-Z0-9@+][-._a-zA-Z0-9@+]*)+/?)?$'

service:
  allOf: [{$ref: "#/definitions/text"}]
  pattern: '^([_a-zA-Z0-9][-._:@a-zA-Z0-9]*\.service)?$'

# At least a second, as Go writes it: 90s, 1h30m.
duration:
  type: [string, "null"]
  pattern: '^([1-9][0-9]*(\.[0-9]+)?[hms]([0-9]+[ms])*)?$'

hosts:
  type: [array, "null"]
  items:
    type: string
    pattern: '^([a-zA-Z0-9]([-a-zA-Z0-9.]*[a-zA-Z0-9])?|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?$'

# A host, and perhaps the start of a repository's path.
repositoryPrefix:
  type: string
  pattern: '^([a-zA-Z0-9]([-a-zA-Z0-9.]*[a-zA-Z0-9])?|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[a-z0-9]([-a-z0-9._]*[a-z0-9])?)*$'

mirrors:
  type: [array, "null"]
  items:
    type: object
    additionalProperties: false
    required: [source, mirror]
    properties:
      source: {$ref: "#/definitions/repositoryPrefix"}
      mirror: {$ref: "#/definitions/repositoryPrefix"}

labels:
  type: [object, "null"]
  additionalProperties:
    allOf: [{$ref: "#/definitions/text"}]
    pattern: '^([a-zA-Z0-9]([-._a-zA-Z0-9]{0,61}[a-zA-Z0-9])?)?$'

pullPolicy:
  enum: ["", Always, IfNotPresent, Never, null]

secretNames:
  type: [array, "null"]
  items:
    type: object
    additionalProperties: false
    required: [name]
    properties:
      name: {$ref: "#/definitions/name"}

quantities:
  type: [object, "null"]
  additionalProperties: {type: [string, number, "null"]}

resources:
  type: [object, "null"]
  additionalProperties: false
  properties:
    requests: {$ref: "#/definitions/quantities"}
    limits: {$ref: "#/definitions/quantities"}

tolerations:
  type: [array, "null"]
  items:
    type: object
    additionalProperties: false
    properties:
      key: {$ref: "#/definitions/text"}
      operator: {$ref: "#/definitions/text"}
      value: {$ref: "#/definitions/text"}
      effect: {enum: ["", NoSchedule, PreferNoSchedule, NoExecute, null]}
      tolerationSeconds: {type: [integer, "null"]}

# The API server checks what lies deeper.
affinity:
  type: [object, "null"]
  additionalProperties: false
  properties:
    nodeAffinity: {type: [object, "null"]}
    podAffinity: {type: [object, "null"]}
    podAntiAffinity: {type: [object, "null"]}
