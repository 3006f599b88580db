# Every example, with an etcd to try them on:
#   kubectl apply -k deploy/examples
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [etcd.yaml, deployment.yaml, migration.yaml, cronjob.yaml]
components: [../kustomize]
