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
    - name: POD_NAMESPACE
      valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
    - name: POD_NAME
      valueFrom: {fieldRef: {fieldPath: metadata.name}}
    - name: SIDELOCK_ID
      value: $(POD_NAMESPACE)/$(POD_NAME)
    {{- range $name, $value := .Values.sidelock.env }}
    - name: {{ $name | quote }}
      {{- /* `quote` alone would print the number 1000000 as 1e+06. */}}
      value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
    {{- end }}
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
