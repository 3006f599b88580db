# Adds the sidecar to every workload labelled sidelock/sidecar=true.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources: [sidecar.yaml]

# Reserve the first place, so that other init containers can take locks too...
patches:
  - target: {kind: Deployment|StatefulSet|DaemonSet|Job, labelSelector: sidelock/sidecar=true}
    patch: |
      kind: Workload
      metadata: {name: any}
      spec:
        template:
          metadata: {labels: {sidelock/sidecar: "true"}}
          spec: {initContainers: [{name: sidelock}], volumes: [{name: sidelock}]}
  - target: {kind: CronJob, labelSelector: sidelock/sidecar=true}
    patch: |
      kind: CronJob
      metadata: {name: any}
      spec:
        jobTemplate:
          spec:
            template:
              metadata: {labels: {sidelock/sidecar: "true"}}
              spec: {initContainers: [{name: sidelock}], volumes: [{name: sidelock}]}

# ...fill it from the definition (older kustomize takes no pattern as `kind` here)...
replacements:
  - source: {name: sidelock-sidecar-definition, fieldPath: spec.initContainers.0}
    targets:
      - select: {labelSelector: sidelock/sidecar=true, kind: Deployment}
        fieldPaths: &container ["spec.template.spec.initContainers.[name=^sidelock$]"]
      - select: {labelSelector: sidelock/sidecar=true, kind: StatefulSet}
        fieldPaths: *container
      - select: {labelSelector: sidelock/sidecar=true, kind: DaemonSet}
        fieldPaths: *container
      - select: {labelSelector: sidelock/sidecar=true, kind: Job}
        fieldPaths: *container
      - select: {labelSelector: sidelock/sidecar=true, kind: CronJob}
        fieldPaths: ["spec.jobTemplate.spec.template.spec.initContainers.[name=^sidelock$]"]
  - source: {name: sidelock-sidecar-definition, fieldPath: spec.volumes.0}
    targets:
      - select: {labelSelector: sidelock/sidecar=true, kind: Deployment}
        fieldPaths: &volume ["spec.template.spec.volumes.[name=^sidelock$]"]
      - select: {labelSelector: sidelock/sidecar=true, kind: StatefulSet}
        fieldPaths: *volume
      - select: {labelSelector: sidelock/sidecar=true, kind: DaemonSet}
        fieldPaths: *volume
      - select: {labelSelector: sidelock/sidecar=true, kind: Job}
        fieldPaths: *volume
      - select: {labelSelector: sidelock/sidecar=true, kind: CronJob}
        fieldPaths: ["spec.jobTemplate.spec.template.spec.volumes.[name=^sidelock$]"]

# ...and keep the definition itself out of the output.
transformers:
  - |
    apiVersion: builtin
    kind: PatchTransformer
    metadata: {name: drop-definition}
    patch: '{$patch: delete, apiVersion: v1, kind: Pod, metadata: {name: sidelock-sidecar-definition}}'
