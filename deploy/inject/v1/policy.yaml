# Adds the sidecar to every new pod labelled sidelock/sidecar=true.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: sidelock
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    objectSelector:
      matchLabels: {sidelock/sidecar: "true"}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: has-no-sidecar-yet
      expression: >-
        !object.spec.?initContainers.orValue([]).exists(c, c.name == "sidelock") &&
        !object.spec.containers.exists(c, c.name == "sidelock")
  variables:
    - name: image
      expression: '"sidelock:0.1.0"'
  mutations:
    # ApplyConfiguration can set neither the position nor capabilities.drop.
    # A map literal may hold only scalars here; anything deeper needs its type's name.
    - patchType: JSONPatch
      jsonPatch:
        expression: |
          (has(object.spec.initContainers) ? [] : [JSONPatch{op: "add", path: "/spec/initContainers", value: []}]) +
          [JSONPatch{op: "add", path: "/spec/initContainers/0", value: Object.spec.initContainers{
            name: "sidelock",
            image: variables.image,
            restartPolicy: "Always",
            args: ["serve", "--admin-listen=:7421"],
            env: [
              Object.spec.initContainers.env{
                name: "POD_NAMESPACE",
                valueFrom: Object.spec.initContainers.env.valueFrom{fieldRef: {"fieldPath": "metadata.namespace"}}
              },
              Object.spec.initContainers.env{
                name: "POD_NAME",
                valueFrom: Object.spec.initContainers.env.valueFrom{fieldRef: {"fieldPath": "metadata.name"}}
              },
              Object.spec.initContainers.env{name: "SIDELOCK_ID", value: "$(POD_NAMESPACE)/$(POD_NAME)"}
            ],
            envFrom: [Object.spec.initContainers.envFrom{configMapRef: {"name": "sidelock"}}],
            ports: [Object.spec.initContainers.ports{name: "sidelock-admin", containerPort: 7421}],
            startupProbe: Object.spec.initContainers.startupProbe{
              httpGet: Object.spec.initContainers.startupProbe.httpGet{path: "/readyz", port: 7421},
              periodSeconds: 1,
              failureThreshold: 60
            },
            livenessProbe: Object.spec.initContainers.livenessProbe{
              httpGet: Object.spec.initContainers.livenessProbe.httpGet{path: "/healthz", port: 7421},
              timeoutSeconds: 5
            },
            resources: Object.spec.initContainers.resources{
              requests: {"cpu": "10m", "memory": "32Mi"},
              limits: {"memory": "256Mi"}
            },
            securityContext: Object.spec.initContainers.securityContext{
              runAsNonRoot: true,
              allowPrivilegeEscalation: false,
              readOnlyRootFilesystem: true,
              capabilities: Object.spec.initContainers.securityContext.capabilities{drop: ["ALL"]},
              seccompProfile: {"type": "RuntimeDefault"}
            },
            volumeMounts: [
              Object.spec.initContainers.volumeMounts{name: "sidelock", mountPath: "/etc/sidelock", readOnly: true}
            ]
          }}]
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: |
          Object{spec: Object.spec{volumes: [Object.spec.volumes{
            name: "sidelock",
            secret: Object.spec.volumes.secret{secretName: "sidelock", optional: true}
          }]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: sidelock
spec:
  policyName: sidelock
