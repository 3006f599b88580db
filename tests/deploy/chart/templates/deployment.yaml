apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels:
        app: app
        {{- include "sidelock.labels" . | nindent 8 }}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      initContainers:
        {{- include "sidelock.container" . | nindent 8 }}
      containers:
        - name: app
          image: {{ .Values.image | default "app" }}
          command: {{ .Values.command | default list | toJson }}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumes:
        {{- include "sidelock.volume" . | nindent 8 }}
