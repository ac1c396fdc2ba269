apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: /etc/kubernetes/ca.crt}}
tlsCertFile: /etc/kubernetes/kubelet.crt
tlsPrivateKeyFile: /etc/kubernetes/kubelet.key
cgroupDriver: systemd
volumePluginDir: /var/lib/kubelet/volumeplugins
makeIPTablesUtilChains: false
shutdownGracePeriod: 60s
shutdownGracePeriodCriticalPods: 20s
nodeStatusUpdateFrequency: 4s
