{{/* For the pod's labels. The PodMonitor selects on this. */}}
{{- define "sidelock.labels" -}}
sidelock/sidecar: "true"
{{- end }}

{{/* The first entry of the pod's initContainers. */}}
{{- define "sidelock.container" -}}
- name: sidelock
  image: {{ .Values.sidelock.image | quote }}
  restartPolicy: Always
  args: [serve, "--admin-listen=:7421"]
  env:
    {{- include "sidelock.env" . | trim | nindent 4 }}
  envFrom:
    - configMapRef: {name: {{ .Values.sidelock.configMap | quote }}}
  ports:
    - {name: sidelock-admin, containerPort: 7421}
  startupProbe:
    httpGet: {path: /readyz, port: 7421}
    periodSeconds: 1
    failureThreshold: 60
  livenessProbe:
    httpGet: {path: /healthz, port: 7421}
    timeoutSeconds: 5
  resources: {{ toJson .Values.sidelock.resources }}
  securityContext:
    runAsNonRoot: true
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
  volumeMounts:
    - {name: sidelock, mountPath: /etc/sidelock, readOnly: true}
{{- end }}

{{/* An entry of the pod's volumes. */}}
{{- define "sidelock.volume" -}}
- name: sidelock
  secret: {secretName: {{ .Values.sidelock.secret | quote }}, optional: true}
{{- end }}

{{/* The sidecar's variables, each once: Helm 4 refuses a name that is repeated. */}}
{{- define "sidelock.env" -}}
{{- $env := include "sidelock.defaultEnv" . | fromYaml }}
{{- range $name, $value := .Values.sidelock.env }}
  {{- if not (kindIs "invalid" $value) }}{{ $_ := set $env $name $value }}{{ end }}
{{- end }}
{{- /* These come first, because $(NAME) in a value sees only earlier entries. */}}
{{- range $name, $value := $env }}
{{- if kindIs "map" $value }}
- {{ merge (dict "name" $name) $value | toJson }}
{{- end }}
{{- end }}
{{- range $name, $value := $env }}
{{- if not (kindIs "map" $value) }}
- name: {{ $name | quote }}
  {{- /* `quote` alone would print the number 1000000 as 1e+06. */}}
  value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
{{- end }}
{{- end }}
{{- end }}

{{- define "sidelock.defaultEnv" -}}
POD_NAME: {valueFrom: {fieldRef: {fieldPath: metadata.name}}}
POD_NAMESPACE: {valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
POD_UID: {valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
SIDELOCK_MEMORY_LIMIT: {valueFrom: {resourceFieldRef: {resource: limits.memory}}}
SIDELOCK_NODE_IP: {valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
SIDELOCK_DRAIN_TIMEOUT: 2s
SIDELOCK_HISTORY: "true"
SIDELOCK_ID: $(POD_NAMESPACE)/$(POD_NAME)/$(POD_UID)
{{- end }}
