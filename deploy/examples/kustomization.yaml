# Every example but host-network.yaml, for a namespace that is connected as in docs/deploy.md:
#   kubectl apply -n shop -k deploy/examples
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, migration.yaml, cronjob.yaml]
components: [../kustomize]
