apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: /etc/kubernetes/ca.crt}}
tlsCertFile: /etc/kubernetes/kubelet.crt
tlsPrivateKeyFile: /etc/kubernetes/kubelet.key
clusterDNS: [{{.DNS}}]
cgroupDriver: systemd

# The kernel, swap and disks are the machine's.
featureGates: {KubeletInUserNamespace: true{{if .Chaos}}, KubeletCrashLoopBackOffMax: true{{end}}}
oomScoreAdj: 0
failSwapOn: false
evictionHard: {}
imageGCHighThresholdPercent: 100

# Notice changes sooner, but send a heartbeat no more often than any kubelet does:
# the proof of a soft reboot must hold with the usual ones.
nodeStatusUpdateFrequency: 2s
nodeStatusReportFrequency: 5m
{{- if .Chaos}}

# Or a container that is killed again and again would stay down for five minutes.
crashLoopBackOff: {maxContainerRestartPeriod: 10s}
{{- end}}
