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
    # It only reports a static pod, which runs as its file says.
    - name: is-no-mirror
      expression: '!object.metadata.?annotations["kubernetes.io/config.mirror"].hasValue()'
    # True, or an error that refuses the pod. Only a missing key lets CEL fail in words of ours.
    - name: has-its-own-network
      expression: >-
        !object.spec.?hostNetwork.orValue(false) || {"": false}[
        "with hostNetwork, every process on the node could take locks; add the sidecar yourself, on a Unix socket"]
  variables:
    # Users patch this one by its position.
    - name: image
      expression: '"sidelock:0.1.0"'
    # Of these n + 1 names, the pod's n volumes leave at least one free.
    - name: volume
      expression: >-
        (["sidelock"] + object.spec.?volumes.orValue([]).transformList(i, v, "sidelock-" + string(i)))
        .filter(name, !object.spec.?volumes.orValue([]).exists(v, v.name == name))[0]
    # The annotations that size the sidecar.
    - name: sized
      expression: >-
        ["cpu", "cpu-request", "memory"].filter(name,
          object.metadata.?annotations["sidelock/" + name].optMap(size,
            isQuantity(size) || {"": false}["the annotation sidelock/" + name + " is no quantity, such as 250m or 256Mi"]
          ).orValue(false))
  mutations:
    # Not ApplyConfiguration, which fails on a pod that repeats a variable or a port anywhere, and
    # can set neither the position nor capabilities.drop.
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
                name: "POD_NAME",
                valueFrom: Object.spec.initContainers.env.valueFrom{fieldRef: {"fieldPath": "metadata.name"}}
              },
              Object.spec.initContainers.env{
                name: "POD_NAMESPACE",
                valueFrom: Object.spec.initContainers.env.valueFrom{fieldRef: {"fieldPath": "metadata.namespace"}}
              },
              Object.spec.initContainers.env{
                name: "POD_UID",
                valueFrom: Object.spec.initContainers.env.valueFrom{fieldRef: {"fieldPath": "metadata.uid"}}
              },
              Object.spec.initContainers.env{
                name: "SIDELOCK_MEMORY_LIMIT",
                valueFrom: Object.spec.initContainers.env.valueFrom{resourceFieldRef: {"resource": "limits.memory"}}
              },
              Object.spec.initContainers.env{
                name: "SIDELOCK_NODE_IP",
                valueFrom: Object.spec.initContainers.env.valueFrom{fieldRef: {"fieldPath": "status.hostIP"}}
              },
              Object.spec.initContainers.env{name: "SIDELOCK_DRAIN_TIMEOUT", value: "2s"},
              Object.spec.initContainers.env{name: "SIDELOCK_HISTORY", value: "true"},
              Object.spec.initContainers.env{name: "SIDELOCK_ID", value: "$(POD_NAMESPACE)/$(POD_NAME)/$(POD_UID)"}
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
              requests: {"cpu": "100m", "memory": "32Mi"},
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
              Object.spec.initContainers.volumeMounts{name: variables.volume, mountPath: "/etc/sidelock", readOnly: true}
            ]
          }}] +

          (has(object.spec.volumes) ? [] : [JSONPatch{op: "add", path: "/spec/volumes", value: []}]) +
          [JSONPatch{op: "add", path: "/spec/volumes/-", value: Object.spec.volumes{
            name: variables.volume,
            secret: Object.spec.volumes.secret{secretName: "sidelock", optional: true}
          }}] +

          // The sidecar would inherit root, and the kubelet would then refuse to start it.
          (object.spec.?securityContext.?runAsUser.orValue(-1) != 0 ? [] : [
            JSONPatch{op: "add", path: "/spec/initContainers/0/securityContext/runAsUser", value: 65532}
          ]) +

          // A budget for the whole pod covers the sidecar, whose own figures might not fit in it.
          (!has(object.spec.resources) ? [] : [
            JSONPatch{op: "replace", path: "/spec/initContainers/0/resources/requests", value: {}},
            JSONPatch{op: "replace", path: "/spec/initContainers/0/resources/limits", value: {}}
          ]) +

          variables.sized.map(name, JSONPatch{
            op: "add",
            path: "/spec/initContainers/0/resources/requests/" + name.replace("-request", ""),
            value: object.metadata.annotations["sidelock/" + name]
          }) +
          variables.sized.map(name, name != "cpu-request", JSONPatch{
            op: "add",
            path: "/spec/initContainers/0/resources/limits/" + name,
            value: object.metadata.annotations["sidelock/" + name]
          })
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: sidelock
spec:
  policyName: sidelock
