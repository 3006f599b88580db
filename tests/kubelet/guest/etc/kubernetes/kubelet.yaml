apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
runtimeRequestTimeout: 10m
clusterDNS: [192.0.2.1]
clusterDomain: cluster.local
resolvConf: ""
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
# No image could be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 50Mi}
