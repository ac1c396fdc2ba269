{{- /*
The allowlists, by value. A row makes the controller's flag, a Role (named in
_rules.tpl) in each namespace, and the guard that keeps the flag out of extraArgs.
*/ -}}
{{- define "bootlace.allowlists" -}}
pullSecretNamespaces: {flag: pull-secret-namespaces, role: controller-pull-secrets, addsRelease: true}
hookNamespaces: {flag: hook-namespaces, role: controller-hooks, addsRelease: false}
{{- end }}

{{- /* Takes the chart's context and an allowlist's value name. Gives its namespaces, with commas. */ -}}
{{- define "bootlace.allowlist" -}}
{{- $root := first . -}}
{{- $value := last . -}}
{{- $row := get (include "bootlace.allowlists" $root | fromYaml) $value -}}
{{- $listed := get $root.Values $value | default list -}}
{{- /* The schema checks this too, but --skip-schema-validation must not render what the controller refuses. */ -}}
{{- $limit := 2000 -}}
{{- if gt (len $listed) $limit -}}
  {{- fail (printf "%s has %d namespaces, and the limit is %d" $value (len $listed) $limit) -}}
{{- end -}}
{{- /* A dict, since append and uniq take time by the square of a list's length. */ -}}
{{- $names := $row.addsRelease | ternary (dict $root.Release.Namespace true) dict -}}
{{- range $listed -}}
  {{- $_ := set $names (include "bootlace.namespace" (list $value .)) true -}}
{{- end -}}
{{- keys $names | sortAlpha | join "," -}}
{{- end }}

{{- /*
Takes a value's name and a namespace, which may have been read as a number.
--set gives an int64, which is what was typed. A file gives a float64, and the
text is lost: 1e3 arrives as 1000, and 007 as 7. A wrong guess would open another
team's Secrets, so the numbers that such names become are refused, as are those
too long to be exact.
*/ -}}
{{- define "bootlace.namespace" -}}
{{- $name := last . -}}
{{- if kindIs "float64" $name -}}
  {{- $name = printf "%.0f" $name -}}
  {{- if not (regexMatch "^[0-9]{2,14}[1-9]$" $name) -}}
    {{- fail (printf "%s: YAML gave the number %s, which may not be what was written (1e3 becomes 1000, and 007 becomes 7): put it in quotes, or use --set-string" (first .) $name) -}}
  {{- end -}}
{{- else if kindIs "int64" $name -}}
  {{- $name = toString $name -}}
{{- end -}}
{{- $name = include "bootlace.text" (list (first .) $name) -}}
{{- /* The schema checks this too, but --skip-schema-validation must not let a comma through. */ -}}
{{- if not (regexMatch "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$" $name) -}}
  {{- fail (printf "%s: %q is not a namespace name: use 1 to 63 lower-case letters, digits and '-', with no '-' at either end" (first .) $name) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- /*
Takes the chart's context and "controller" or "daemon". Gives its extraArgs as a
JSON list, unless one would allow a namespace that has no Role, or need a mount.
*/ -}}
{{- define "bootlace.extraArgs" -}}
{{- $name := print (last .) ".extraArgs" -}}
{{- $args := include "bootlace.texts" (list $name (get (first .).Values (last .) | default dict).extraArgs) -}}
{{- $instead := dict "namespace" "Helm's --namespace" "daemon-namespace" "the value daemon.namespace" -}}
{{- range $value, $row := include "bootlace.allowlists" (first .) | fromYaml -}}
  {{- $_ := set $instead $row.flag (print "the value " $value) -}}
{{- end -}}
{{- $mounted := dict "global-pull-secret" "globalPullSecret.secretRef" "additional-pull-secret" "globalPullSecret.additionalSecretRef" "kubelet-dir" "daemon.kubeletDir" -}}
{{- range fromJsonArray $args -}}
  {{- $flag := trim . | regexFind "^-+[^=[:space:]]+" | lower | replace "_" "-" | trimAll "-" -}}
  {{- with get $instead $flag -}}
    {{- fail (printf "%s may not set --%s, since the Roles would not follow it: use %s" $name $flag .) -}}
  {{- end -}}
  {{- with get $mounted $flag -}}
    {{- fail (printf "%s may not set --%s, since the daemon's mounts would not follow it: use the value %s" $name $flag .) -}}
  {{- end -}}
{{- end -}}
{{- $args -}}
{{- end }}

{{- /* Takes the same as bootlace.allowlist. Gives a few of its namespaces, for a person: Helm stores the notes with the release. */ -}}
{{- define "bootlace.someOf" -}}
{{- $all := include "bootlace.allowlist" . | splitList "," -}}
{{- join ", " (slice $all 0 (min (len $all) 10)) -}}
{{- if gt (len $all) 10 }} and {{ sub (len $all) 10 }} more{{ end -}}
{{- end }}
