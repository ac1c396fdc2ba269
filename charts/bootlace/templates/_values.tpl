{{- /*
Readers of values. Any key may be absent, since `helm upgrade --reuse-values`
brings an older chart's values and null deletes a key: hence (.Values.a).b.
*/ -}}

{{- /*
Takes a value's name and the value, and gives it back if it is text. By now YAML
has turned an unquoted 1.10 into 1.1 and no into false, so a guess could be wrong.
*/ -}}
{{- define "bootlace.text" -}}
{{- $value := last . -}}
{{- if kindIs "string" $value -}}
  {{- $value -}}
{{- else if not (kindIs "invalid" $value) -}}
  {{- fail (printf "%s: %s is not text: put it in quotes, or use --set-string" (first .) (toJson $value)) -}}
{{- end -}}
{{- end }}

{{- /* Takes a value's name and the value, and gives it back as a JSON list of text. */ -}}
{{- define "bootlace.texts" -}}
{{- $name := first . -}}
{{- $value := last . | default list -}}
{{- if not (kindIs "slice" $value) -}}
  {{- fail (printf "%s must be a list: write [a, b] in a file, or --set '%s={a,b}'" $name $name) -}}
{{- end -}}
{{- $texts := list -}}
{{- range $value -}}
  {{- $texts = append $texts (include "bootlace.text" (list $name .)) -}}
{{- end -}}
{{- toJson $texts -}}
{{- end }}

{{- /* Takes a value's name and a Secret's. Gives that back, unless the controller writes it. */ -}}
{{- define "bootlace.secretName" -}}
{{- $name := include "bootlace.text" . -}}
{{- if has $name (list "bootc-global-pull-secret" "bootc-image-pull" "bootc-proxy" "bootc-pull-secrets") -}}
  {{- fail (printf "%s: the controller writes %s itself: give your Secret another name" (first .) $name) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- /* Takes a map, and gives it back as JSON without the keys that null has unset. */ -}}
{{- define "bootlace.map" -}}
{{- $kept := dict -}}
{{- range $key, $value := . -}}
  {{- if not (kindIs "invalid" $value) -}}
    {{- $_ := set $kept $key $value -}}
  {{- end -}}
{{- end -}}
{{- toJson $kept -}}
{{- end }}

{{- /* Takes a default and a value. Unlike `default`, it keeps false, 0 and "". */ -}}
{{- define "bootlace.ifUnset" -}}
{{- kindIs "invalid" (last .) | ternary (first .) (last .) -}}
{{- end }}

{{- /* Empty if the CRDs are left out. */ -}}
{{- define "bootlace.crds.install" -}}
{{- if ne (include "bootlace.ifUnset" (list true (.Values.crds).install)) "false" }}true{{ end -}}
{{- end }}

{{- define "bootlace.controller.replicas" -}}
{{- $replicas := include "bootlace.ifUnset" (list 1 (.Values.controller).replicas) | float64 | int -}}
{{- range (.Values.controller).extraArgs -}}
  {{- if and (gt $replicas 1) (regexMatch "^--?leader-elect=[0fF]" (toString .)) -}}
    {{- fail (printf "controller.replicas is %d, so controller.extraArgs may not hold %s: all would act at once" $replicas .) -}}
  {{- end -}}
{{- end -}}
{{- $replicas -}}
{{- end }}

{{- /* Empty is the default too, since --reuse-values brings that from chart 0.1.0. */ -}}
{{- define "bootlace.controller.priorityClass" -}}
{{- (.Values.controller).priorityClassName | default "system-cluster-critical" -}}
{{- end }}

{{- define "bootlace.daemon.priorityClass" -}}
{{- include "bootlace.ifUnset" (list "system-node-critical" (.Values.daemon).priorityClassName) -}}
{{- end }}

{{- /*
The administrator's affinity, and a preference for nodes without the label that comes with
our cordons. The controller tolerates those, and would return to the node that it has just emptied.
*/ -}}
{{- define "bootlace.controller.affinity" -}}
{{- $key := "preferredDuringSchedulingIgnoredDuringExecution" -}}
{{- $inService := dict "key" "node.kubernetes.io/exclude-from-external-load-balancers" "operator" "DoesNotExist" -}}
{{- $ours := dict "weight" 1 "preference" (dict "matchExpressions" (list $inService)) -}}
{{- $affinity := include "bootlace.map" (.Values.controller).affinity | fromJson -}}
{{- $nodes := $affinity.nodeAffinity | default dict -}}
{{- $_ := set $nodes $key (append (get $nodes $key | default list) $ours) -}}
{{- set $affinity "nodeAffinity" $nodes | toYaml -}}
{{- end }}

{{- define "bootlace.trustedCA.configMap" -}}
{{- $name := include "bootlace.text" (list "trustedCA.configMap" (.Values.trustedCA).configMap) -}}
{{- if eq $name "bootc-trusted-ca" -}}
  {{- fail "trustedCA.configMap: the controller writes its own copy to bootc-trusted-ca: give your ConfigMap another name" -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- /* The ConfigMap that the controller reads: the administrator's, or else the one in network.yaml. */ -}}
{{- define "bootlace.trustedCA.source" -}}
{{- include "bootlace.trustedCA.configMap" . | default (print (include "bootlace.fullname" .) "-injected-ca") -}}
{{- end }}

{{- define "bootlace.trustedCA.key" -}}
{{- include "bootlace.text" (list "trustedCA.key" (.Values.trustedCA).key) | default "ca-bundle.crt" -}}
{{- end }}

{{- /*
Takes the chart's context and a key of globalPullSecret. Gives namespace/name, or
nothing if it is unset.
*/ -}}
{{- define "bootlace.globalPullSecret.ref" -}}
{{- include "bootlace.secretRef" (list (first .) "globalPullSecret" (last .)) -}}
{{- end }}

{{- /* Takes the chart's context, a group of values and a key in it. Gives namespace/name, or nothing. */ -}}
{{- define "bootlace.secretRef" -}}
{{- $value := print (index . 1) "." (last .) -}}
{{- $ref := get (get (first .).Values (index . 1) | default dict) (last .) | default dict -}}
{{- $name := include "bootlace.text" (list (print $value ".name") $ref.name) -}}
{{- $namespace := include "bootlace.ifUnset" (list "" $ref.namespace) -}}
{{- if and $name $namespace -}}
  {{- $namespace = include "bootlace.namespace" (list (print $value ".namespace") $ref.namespace) -}}
  {{- $allowed := include "bootlace.allowlist" (list (first .) "pullSecretNamespaces") | splitList "," -}}
  {{- if not (has $namespace $allowed) -}}
    {{- fail (printf "%s: namespace %q is not allowed (permitted: %s): add it to pullSecretNamespaces" $value $namespace (include "bootlace.someOf" (list (first .) "pullSecretNamespaces"))) -}}
  {{- end -}}
  {{- print $namespace "/" (include "bootlace.secretName" (list $value $name)) -}}
{{- else if or $name $namespace -}}
  {{- fail (printf "%s needs both a namespace and a name" $value) -}}
{{- end -}}
{{- end }}

{{- /* Empty if neither Secret is set. */ -}}
{{- define "bootlace.globalPullSecret.isSet" -}}
{{- if or (include "bootlace.globalPullSecret.ref" (list . "secretRef")) (include "bootlace.globalPullSecret.ref" (list . "additionalSecretRef")) }}true{{ end -}}
{{- end }}

{{- /* The names in imagePullSecrets, with commas. */ -}}
{{- define "bootlace.imagePullSecrets" -}}
{{- $names := list -}}
{{- range .Values.imagePullSecrets -}}
  {{- $names = append $names (include "bootlace.secretName" (list "imagePullSecrets" .name)) -}}
{{- end -}}
{{- $names | compact | uniq | join "," -}}
{{- end }}

{{- /* A Secret's data, as JSON, with those of the proxy's three settings that are set. */ -}}
{{- define "bootlace.proxy.data" -}}
{{- $proxy := .Values.proxy | default dict -}}
{{- $data := dict -}}
{{- range $value, $key := dict "httpProxy" "HTTP_PROXY" "httpsProxy" "HTTPS_PROXY" "noProxy" "NO_PROXY" -}}
  {{- with include "bootlace.text" (list (print "proxy." $value) (get $proxy $value)) -}}
    {{- if $proxy.existingSecret -}}
      {{- fail (printf "proxy.%s and proxy.existingSecret cannot both be set: put %s in that Secret, or unset proxy.existingSecret" $value $key) -}}
    {{- end -}}
    {{- $_ := set $data $key (b64enc .) -}}
  {{- end -}}
{{- end -}}
{{- toJson $data -}}
{{- end }}

{{- /* The Secret that the controller reads: the one in network.yaml, the administrator's, or none. */ -}}
{{- define "bootlace.proxy.secret" -}}
{{- if include "bootlace.proxy.data" . | fromJson -}}
  {{- include "bootlace.fullname" . }}-proxy-settings
{{- else -}}
  {{- include "bootlace.secretName" (list "proxy.existingSecret" (.Values.proxy).existingSecret) -}}
{{- end -}}
{{- end }}

{{- define "bootlace.daemon.kubeletDir" -}}
{{- include "bootlace.text" (list "daemon.kubeletDir" (.Values.daemon).kubeletDir) | default "/var/lib/kubelet" | clean -}}
{{- end }}

{{- define "bootlace.daemon.kubeletUnit" -}}
{{- include "bootlace.text" (list "daemon.kubeletUnit" (.Values.daemon).kubeletUnit) | default "kubelet.service" -}}
{{- end }}

{{- /* The image in Chart.yaml, with the parts that values override. */ -}}
{{- define "bootlace.image" -}}
{{- $versionPattern := "(:[^:@/]+)?(@[^@/]+)?$" -}}
{{- $default := index .Chart.Annotations "bootc.dev/image" -}}
{{- $version := regexFind $versionPattern $default -}}
{{- $repository := include "bootlace.text" (list "image.repository" (.Values.image).repository) | default (trimSuffix $version $default) -}}
{{- if regexFind $versionPattern $repository -}}
  {{- fail (printf "image.repository: %q ends in a tag or digest: move that to image.tag" $repository) -}}
{{- end -}}
{{- with include "bootlace.text" (list "image.tag" (.Values.image).tag) | trimPrefix "@" -}}
  {{- $version = print (hasPrefix "sha256:" . | ternary "@" ":") . -}}
{{- end -}}
{{- print $repository $version -}}
{{- end }}

{{- /* The port of the probes, which extraArgs may move. 0 means that they are off. */ -}}
{{- define "bootlace.controller.probePort" -}}
{{- $port := "8081" -}}
{{- $args := include "bootlace.texts" (list "controller.extraArgs" (.Values.controller).extraArgs) | fromJsonArray -}}
{{- range regexFindAll "(^| )--?health-probe-bind-address[= ][^ ]*" (join " " $args) -1 -}}
  {{- $port = regexFind "[0-9]*$" . | default "0" -}}
{{- end -}}
{{- $port -}}
{{- end }}
