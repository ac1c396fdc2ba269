# The types that +type= may name in the chart's values.yaml, as JSON Schema
# (draft 7, RE2 patterns). A value's type allows null, which unsets it. Beside a
# pattern, `form` ends the sentence "value must be", which is shown in its place.

# A schema has no messages of its own, but Helm prints "value must be <const>".
unquoted:
  const: "in quotes (or set with --set-string), since YAML changes text such as no and 1.10"

text:
  maxLength: 65536
  if: {type: [boolean, number]}
  then: {$ref: "#/definitions/unquoted"}
  else: {type: [string, "null"]}

texts:
  maxItems: 100
  type: [array, "null"]
  items: {$ref: "#/definitions/text"}

textMap:
  maxProperties: 100
  propertyNames: {maxLength: 317}
  type: [object, "null"]
  additionalProperties: {$ref: "#/definitions/text"}

boolean:
  type: [boolean, "null"]

count:
  type: [integer, "null"]
  minimum: 0
  maximum: 100

# One that needs no privilege.
port:
  type: [integer, "null"]
  minimum: 1024
  maximum: 65535

# The start of a web address, or "" for none. Prometheus would expand braces.
url:
  maxLength: 1024
  type: [string, "null"]
  pattern: '^(https?://[^\s{}?#]+)?$'
  form: "a web address such as https://git.example/docs"

# A host that speaks HTTPS, with no path, or "" for none.
server:
  maxLength: 1024
  type: [string, "null"]
  pattern: '^(https://([a-zA-Z0-9]([-a-zA-Z0-9.]*[a-zA-Z0-9])?|\[[0-9a-fA-F:]+\])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?/?)?$'
  form: "https://HOST[:PORT], such as https://api.corp.example:6443"

# A number of nodes or a percentage, or "" for no limit.
budget:
  maxLength: 16
  type: [integer, string, "null"]
  minimum: 1
  maximum: 999999999
  pattern: '^([1-9][0-9]{0,8}|(100|[1-9][0-9]?)%)?$'
  form: "a number of at least 1, or a percentage such as 10%"

# An object's name, or "" for none.
name:
  allOf: [{$ref: "#/definitions/text"}]
  maxLength: 253
  pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$'
  form: "a name of lower-case letters, digits, - and ., such as os-pull"

# A key of a ConfigMap or Secret.
key:
  allOf: [{$ref: "#/definitions/text"}]
  maxLength: 253
  pattern: '^[-._a-zA-Z0-9]*$'
  form: "a key of letters, digits, -, _ and ., such as ca-bundle.crt"

# The templates decide which integers can be trusted: see bootlace.namespace.
namespace:
  if: {type: boolean}
  then: {$ref: "#/definitions/unquoted"}
  else:
    type: [string, integer]
    minimum: 0
    maximum: 1.0e+63
    maxLength: 63
    pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$'
    form: "a namespace name of at most 63 lower-case letters, digits and -, such as team-a"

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
  maxLength: 1024
  allOf: [{$ref: "#/definitions/text"}]
  pattern: '^((/\.?[-_a-zA-Z0-9@+][-._a-zA-Z0-9@+]*)+/?)?$'
  form: "an absolute path with no . or .. in it, such as /var/lib/kubelet"

service:
  maxLength: 255
  allOf: [{$ref: "#/definitions/text"}]
  pattern: '^([_a-zA-Z0-9][-._:@a-zA-Z0-9]*\.service)?$'
  form: "the full name of a service, such as kubelet.service"

# At least a second, as Go writes it: 90s, 1h30m.
duration:
  maxLength: 32
  type: [string, "null"]
  pattern: '^(([1-9][0-9]{0,3}(\.[0-9]+)?h|[1-9][0-9]{0,4}(\.[0-9]+)?m|[1-9][0-9]{0,6}(\.[0-9]+)?s)([0-9]{1,5}[ms]){0,2})?$'
  form: "from 1s to 9999h, in hours, minutes and seconds, such as 5m or 24h"

hosts:
  maxItems: 200
  type: [array, "null"]
  items:
    type: string
    maxLength: 259
    pattern: '^([a-zA-Z0-9]([-a-zA-Z0-9.]*[a-zA-Z0-9])?|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?$'
    form: "host[:port] with no scheme or path, such as registry.lab:5000"

# A host, and perhaps the start of a repository's path.
repositoryPrefix:
  maxLength: 1024
  type: string
  pattern: '^([a-zA-Z0-9]([-a-zA-Z0-9.]*[a-zA-Z0-9])?|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[a-z0-9]([-a-z0-9._]*[a-z0-9])?)*$'
  form: "host[:port][/path] with no scheme or tag, such as quay.io/team"

mirrors:
  maxItems: 200
  type: [array, "null"]
  items:
    type: object
    additionalProperties: false
    required: [source, mirror]
    properties:
      source: {$ref: "#/definitions/repositoryPrefix"}
      mirror: {$ref: "#/definitions/repositoryPrefix"}

labels:
  maxProperties: 100
  propertyNames: {maxLength: 317}
  type: [object, "null"]
  additionalProperties:
    allOf: [{$ref: "#/definitions/text"}]
    pattern: '^([a-zA-Z0-9]([-._a-zA-Z0-9]{0,61}[a-zA-Z0-9])?)?$'
    form: "a label value of at most 63 letters, digits, -, _ and ., such as platform"

events:
  maxItems: 16
  type: [array, "null"]
  items:
    enum: [started, completed, halted, rolledBack, stalled, awaitingApproval]

pullPolicy:
  enum: ["", Always, IfNotPresent, Never, null]

secretNames:
  maxItems: 100
  type: [array, "null"]
  items:
    type: object
    additionalProperties: false
    required: [name]
    properties:
      name: {$ref: "#/definitions/name"}

quantities:
  type: [object, "null"]
  maxProperties: 16
  propertyNames: {maxLength: 317}
  additionalProperties:
    type: [string, number, "null"]
    minimum: 0
    maximum: 1.0e+15
    maxLength: 32
    pattern: '^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([numkMGTPE]|[KMGTPE]i|[eE][-+]?[0-9]{1,2})?$'
    form: "a quantity such as 256Mi, 256M or 100m"

resources:
  type: [object, "null"]
  additionalProperties: false
  properties:
    requests: {$ref: "#/definitions/quantities"}
    limits: {$ref: "#/definitions/quantities"}

tolerations:
  maxItems: 100
  type: [array, "null"]
  items:
    type: object
    additionalProperties: false
    properties:
      key: {$ref: "#/definitions/text"}
      operator: {$ref: "#/definitions/text"}
      value: {$ref: "#/definitions/text"}
      effect: {enum: ["", NoSchedule, PreferNoSchedule, NoExecute, null]}
      tolerationSeconds: {type: [integer, "null"], minimum: -2147483648, maximum: 2147483647}

# The API server checks what lies deeper.
affinity:
  type: [object, "null"]
  additionalProperties: false
  properties:
    nodeAffinity: {type: [object, "null"]}
    podAffinity: {type: [object, "null"]}
    podAntiAffinity: {type: [object, "null"]}
